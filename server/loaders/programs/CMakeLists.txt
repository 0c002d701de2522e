farcall_loader(programs SOURCES child.cc loader.cc tree.cc)
