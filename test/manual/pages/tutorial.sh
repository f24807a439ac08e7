# shellcheck shell=bash
trap '[[ $(mpspawn -n 4 ./sum) == "the sum is 10" ]] || exit 1' EXIT
