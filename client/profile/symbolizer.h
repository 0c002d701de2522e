// Names the code at the addresses of a profile.
#ifndef FARCALL_CLIENT_PROFILE_SYMBOLIZER_H_
#define FARCALL_CLIENT_PROFILE_SYMBOLIZER_H_

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/prototypes/debug_info.h"
#include "client/prototypes/library_file.h"
#include "farcall/profile.h"
#include "farcall/v1/profile.pb.h"

namespace farcall::profile {

// Where the files of the device's libraries may be on this machine, apart from its own folders.
struct LibrarySearch {
  std::vector<std::shared_ptr<const prototypes::LibraryFile>> sent;  // The likeliest first.
  std::filesystem::path sysroot;
};

// For one library. It uses a file only if that has the build id of what the device ran, and
// otherwise knows no more than the symbols that the library exports. No other thread may use it.
class Symbolizer {
 public:
  // `library` is an index into the profile's.
  Symbolizer(const v1::CodeProfile& profile, uint32_t library, const LibrarySearch& search);

  // Each but the last is inlined in the next. There is at least one.
  std::vector<StackFrame> FramesAt(uint64_t address);
  // The function whose code that is, without regard to inlining. Null if it is in no known one.
  std::optional<std::string> FunctionAt(uint64_t address) const;
  // Whether that function's symbol marks it as 32-bit Arm code, and not as Thumb.
  bool IsArmCode(uint64_t address) const;

  // Its file's name, without the folder.
  const std::string& name() const { return name_; }
  bool has_file() const { return image_ != nullptr; }

 private:
  struct Function {
    uint64_t end = 0;
    std::string symbol;  // Empty if only its extent is known.
    bool is_arm_code = false;
  };

  void FindFile(const v1::CodeProfile::Library& library, const LibrarySearch& search);
  void AddSymbols(const prototypes::ElfImage& image);
  std::map<uint64_t, Function>::const_iterator Find(uint64_t address) const;

  const std::string name_;
  const bool is_server_;
  std::filesystem::path path_;
  std::unique_ptr<prototypes::ElfImage> image_;
  std::optional<prototypes::DebugInfo> debug_info_;  // It borrows the image.
  std::map<uint64_t, Function> functions_;
};

// One for each library of a profile.
using Symbolizers = std::vector<std::unique_ptr<Symbolizer>>;

}  // namespace farcall::profile

#endif  // FARCALL_CLIENT_PROFILE_SYMBOLIZER_H_
