# shellcheck shell=bash
timeout 60 mpspawn -n 2 "$BUILD/test/install/stuck" wrong-tag &
trap 'kill $!' EXIT
eventually test -e ready.0 -a -e ready.1
