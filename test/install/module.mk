TEST_PACKAGES += jq util-linux
TESTS += $(addprefix test/install/,site-settings.sh)
