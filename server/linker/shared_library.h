// A shared library that the worker has loaded for a session.
//
// Each SharedLibrary has variables of its own, even if another has the same file, and it has the
// symbols that it would have in a program. Where plain dlopen would not give that, the worker loads
// an edited copy of the file, and removes the copy at once.
#ifndef FARCALL_SERVER_LINKER_SHARED_LIBRARY_H_
#define FARCALL_SERVER_LINKER_SHARED_LIBRARY_H_

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/posix/file.h"
#include "server/call/module_context.h"
#include "server/linker/elf_file.h"

namespace farcall::server {

class VariableWatch;

// A module, its functions, the objects that it has made and the libraries that need it share its
// ownership. Any thread may drop a reference, or call Containing or KeepForever. The other methods
// are for the worker's main thread.
class SharedLibrary : public std::enable_shared_from_this<SharedLibrary> {
 public:
  // Gives the session's own library for a name such as "libdep.so", or null if it has none.
  using FindLibrary =
      absl::FunctionRef<absl::StatusOr<std::shared_ptr<SharedLibrary>>(const std::string& name)>;

  enum class Role {
    kModule,
    // A file on the device that a module needs. Any module may share it, and its variables are not
    // watched.
    kDependency,
  };

  struct Options {
    std::string name;  // For messages and backtraces.
    std::filesystem::path path;
    std::shared_ptr<ModuleContext> context;  // Its constructors run in this.
    FindLibrary find_library;
    Role role = Role::kModule;
    bool watch_variables = true;
  };

  // Loads the library and runs its constructors. A file that cannot be loaded is kBadModule.
  static absl::StatusOr<std::shared_ptr<SharedLibrary>> Open(const Options& options);

  // Runs the destructors of the libraries that have no owner left, and unloads them. One that may
  // have left a thread or a signal handler stays for as long as that does.
  static void UnloadReleased();

  // The library that has this address, or null. It is null for one that has no owner left.
  static std::shared_ptr<SharedLibrary> Containing(const void* address);

  // For a signal handler that reports a crash. The views are empty where nothing is known.
  struct CodePlace {
    std::string_view module;
    std::string_view function;  // Mangled, and followed by a NUL.
  };
  static CodePlace Describe(const void* address);

  // For a library that may have left a pointer to itself where the worker cannot see it.
  void KeepForever();

  // Null if neither the library nor those that it needs have the symbol.
  void* Find(const std::string& symbol) const;

  const std::string& name() const { return name_; }
  const ElfFile& elf() const { return elf_; }
  ModuleContext& context() const { return *context_; }
  void* handle() const { return handle_; }
  // What dlopen knows it by. If it is a copy, the file is gone.
  std::string loaded_path() const;
  bool is_copy() const { return is_copy_; }
  // Whether a library with the same soname has been loaded since.
  bool is_superseded() const { return is_superseded_; }

  // The library that dlopen's `handle` stands for, even if it has no owner left. It is null for one
  // that the worker has not opened through this class.
  static const SharedLibrary* OfHandle(void* handle);

 private:
  struct Table;

  SharedLibrary(const Options& options, Mapping file, ElfFile elf);
  ~SharedLibrary() = default;
  static Table& table();

  absl::Status Load(const Options& options);
  absl::Status OpenFile(const std::filesystem::path& path);
  void Register();
  void OverrideDependencies();
  bool Has(const void* address) const { return address >= begin_ && address < end_; }
  bool MayStillRun(const std::vector<int>& threads) const;
  void Unload();

  const std::string name_;
  const Role role_;
  const std::shared_ptr<ModuleContext> context_;
  const Mapping file_;  // The original.
  const ElfFile elf_;
  std::vector<std::shared_ptr<SharedLibrary>> dependencies_;
  std::vector<int> threads_before_;  // Those that the process had before it was loaded, in order.
  void* handle_ = nullptr;
  bool is_copy_ = false;
  bool is_superseded_ = false;
  char* base_ = nullptr;  // What the addresses in the file are relative to.
  const char* begin_ = nullptr;
  const char* end_ = nullptr;
  std::shared_ptr<VariableWatch> variables_;
  std::shared_ptr<ModuleSetting> overrides_;
  std::set<const void*> overridden_;  // The words of its own that its users have changed.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_SHARED_LIBRARY_H_
