// How plug-ins find the libraries of other projects' runtimes.
#ifndef FARCALL_SERVER_PLUGIN_RUNTIME_LIBRARY_H_
#define FARCALL_SERVER_PLUGIN_RUNTIME_LIBRARY_H_

#include <dlfcn.h>

#include <string>
#include <string_view>

namespace farcall::server {

// One library, or the reason why it could not be opened. It is a plain value.
struct RuntimeLibrary {
  // Looks in the owner's folders, then beside the plug-in, then where the system does. `scope` is
  // RTLD_GLOBAL or RTLD_LOCAL.
  static RuntimeLibrary Open(std::string_view name, int scope);

  // What to tell a person when it could not be opened. `folder` holds it in the PyPI `package`.
  std::string Advice(std::string_view package, std::string_view folder) const;

  // Sets `function` to the library's `symbol`, and returns whether there is one.
  template <typename Function>
  bool Find(const char* symbol, Function*& function) const {
    function = reinterpret_cast<Function*>(dlsym(handle, symbol));
    return function != nullptr;
  }

  std::string name;
  void* handle = nullptr;  // Never closed.
  std::string why_not;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_PLUGIN_RUNTIME_LIBRARY_H_
