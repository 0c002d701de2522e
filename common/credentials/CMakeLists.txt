farcall_library(farcall_credentials
  SOURCES folder.cc token_list.cc x509.cc
  DEPS farcall_posix farcall_sha256 OpenSSL::Crypto)
