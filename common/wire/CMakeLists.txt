farcall_library(farcall_sha256 SOURCES sha256.cc DEPS OpenSSL::Crypto)
