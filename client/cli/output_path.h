// Checks a file that --save names, before any time is spent on what is to go in it.
#ifndef FARCALL_CLIENT_CLI_OUTPUT_PATH_H_
#define FARCALL_CLIENT_CLI_OUTPUT_PATH_H_

#include <filesystem>
#include <string>

#include "client/workload/refuse.h"
#include "common/posix/file.h"

namespace farcall::cli {

// Gives the path with its links followed, since saving replaces the file. Throws if the file cannot
// be written.
inline std::filesystem::path CheckWritable(const std::string& name) {
  namespace fs = std::filesystem;
  std::error_code error;
  fs::path path = fs::weakly_canonical(fs::absolute(name), error);
  if (error) Refuse("cannot save ", name, ": ", error.message());
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    Refuse("cannot save ", name, ": it is not a regular file");
  }
  if (const auto trial = OutputFile::Create(path.parent_path()); !trial.ok()) {
    Refuse("cannot save ", name, ": ", trial.status().message());
  }
  return path;
}

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_OUTPUT_PATH_H_
