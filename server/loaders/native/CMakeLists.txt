farcall_loader(native SOURCES loader.cc)
