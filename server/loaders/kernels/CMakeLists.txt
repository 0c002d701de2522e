farcall_loader(kernels SOURCES arguments.cc kernel.cc kernel_file.cc loader.cc prototype.cc
  report.cc)
