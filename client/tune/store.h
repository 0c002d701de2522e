// The file in which a tuning run keeps its trials, so that another can go on from them.
// docs/tuning.md describes the format. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_TUNE_STORE_H_
#define FARCALL_CLIENT_TUNE_STORE_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "client/tune/trial.h"
#include "common/posix/file.h"

namespace farcall::tune {

// What must be the same for two trials to be comparable, each part under a name for people.
using Identity = std::map<std::string, std::string>;

// One run owns it, and it is not thread-safe. It holds a lock on the file, against other runs.
class Store {
 public:
  // Opens the file or makes it. One that is not a store, or is damaged, is refused and left alone.
  explicit Store(std::filesystem::path path);

  // Refuses the store if an earlier run noted another value for any of these, and notes the rest.
  void Require(const Identity& identity);
  // The same for the contents of files, by their paths.
  void RequireFiles(const std::vector<std::filesystem::path>& files);

  // Those of earlier runs, in order. A later trial of a candidate replaces an earlier one.
  const std::vector<Trial>& trials() const { return trials_; }
  void Add(const Trial& trial);

 private:
  void Read(std::string_view text);
  void ReadLine(std::string_view line, bool is_first);
  void Append(const std::string& line);
  [[noreturn]] void RefuseOther(const std::string& difference) const;

  const std::filesystem::path path_;
  Fd file_;
  Identity identity_;
  Identity files_;  // By their paths from the store's folder.
  std::vector<Trial> trials_;
  // What is not written until there is a trial, so that a run that fails at once binds nothing.
  std::string pending_;
};

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_STORE_H_
