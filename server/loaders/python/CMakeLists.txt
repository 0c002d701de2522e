farcall_loader(python SOURCES callable.cc interpreter.cc loader.cc
  DEPS farcall_python_bridge farcall_plugin_support)
