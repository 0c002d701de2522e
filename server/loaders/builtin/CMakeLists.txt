farcall_loader(builtin SOURCES loader.cc)
