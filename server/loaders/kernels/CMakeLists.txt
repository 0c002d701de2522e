farcall_loader(kernels SOURCES loader.cc DEPS farcall_devices)
