PACKAGES += libsodium23
