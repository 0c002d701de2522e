// A loaded shared library: its packed functions (farcall/abi.h), and its plain C ones.
#ifndef FARCALL_SERVER_LOADERS_NATIVE_H_
#define FARCALL_SERVER_LOADERS_NATIVE_H_

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "server/loaders/callable.h"
#include "server/loaders/elf.h"
#include "server/loaders/unique_symbols.h"

namespace farcall::server {

inline constexpr const char* kExportPrefix = "farcall_export_";

// The module and each function share it, and the library is unloaded when the last of them dies, so
// an autotuner can go through any number of candidates. But once a library may have left a pointer
// to itself anywhere, such as the destructor of an object that it returned, it stays.
class NativeLibrary : public std::enable_shared_from_this<NativeLibrary> {
 public:
  static absl::StatusOr<std::shared_ptr<NativeLibrary>> Open(std::string name,
                                                             const std::filesystem::path& path,
                                                             SharedLibrary contents);
  // Null unless `module` came from AsModule.
  static NativeLibrary* Of(const Module& module);

  NativeLibrary(std::string name, Loadable file, void* handle, SharedLibrary contents)
      : name_(std::move(name)),
        file_(std::move(file)),
        handle_(handle),
        contents_(std::move(contents)) {}
  NativeLibrary(const NativeLibrary&) = delete;
  NativeLibrary& operator=(const NativeLibrary&) = delete;
  ~NativeLibrary();

  Module AsModule();
  void KeepForever() { keep_ = true; }

  bool IsPacked(const std::string& function) const;
  // The packed function as the library exports it, which checks no signature. Throws.
  PackedFunc Find(const std::string& function);
  absl::StatusOr<std::shared_ptr<const Callable>> FindCallable(const std::string& function,
                                                               const std::string& signature);
  // The packed functions or, in a library with none, the plain C ones.
  std::vector<std::string> Names() const;

 private:
  const std::string name_;
  const Loadable file_;
  void* const handle_;
  const SharedLibrary contents_;
  std::atomic<bool> keep_ = false;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_NATIVE_H_
