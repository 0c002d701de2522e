// Keeps one module's data from standing in for another's.
//
// GCC marks inline variables, and the statics of inline functions and templates, STB_GNU_UNIQUE.
// The dynamic linker then gives every library the first definition that it met, whatever RTLD_LOCAL
// says. Two builds of one source, such as an autotuner's candidates, would share their constants.
#ifndef FARCALL_SERVER_LOADERS_UNIQUE_SYMBOLS_H_
#define FARCALL_SERVER_LOADERS_UNIQUE_SYMBOLS_H_

#include <filesystem>
#include <optional>

#include "common/posix/file.h"
#include "server/loaders/elf.h"

namespace farcall::server {

// The file to give to dlopen.
struct Loadable {
  std::filesystem::path path;
  std::optional<TemporaryFolder> folder;  // If it is a copy.
};

// Gives `path` itself, unless another library has defined one of its unique symbols. Then it gives
// a copy, under the working directory, in which they are ordinary weak ones.
absl::StatusOr<Loadable> KeepSymbolsApart(const std::filesystem::path& path,
                                          const SharedLibrary& contents);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LOADERS_UNIQUE_SYMBOLS_H_
