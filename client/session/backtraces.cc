#include "client/session/backtraces.h"

#include <charconv>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/value/status.h"

namespace farcall::client {
namespace {

// More than a worker writes.
constexpr int kMostFrames = 64;

// Empty if two builds of one file disagree, since a frame does not say which of them it is in.
std::string LineOfFrame(const std::string& frame,
                        const std::vector<std::shared_ptr<const SourceLines>>& libraries) {
  std::set<std::string> lines;
  for (const std::shared_ptr<const SourceLines>& library : libraries) {
    const std::string mark = Cat(" (", library->name(), "+0x");
    const size_t at = frame.rfind(mark);
    uint64_t offset = 0;
    if (at == std::string::npos) continue;
    std::from_chars(frame.data() + at + mark.size(), frame.data() + frame.size(), offset, 16);
    lines.insert(library->LineAt(offset).value_or(""));
  }
  return lines.size() == 1 ? *lines.begin() : "";
}

}  // namespace

void Backtraces::AddLibrary(const std::shared_ptr<const SourceLines>& library) {
  const absl::MutexLock lock(&mutex_);
  if (libraries_.size() == libraries_.capacity()) {
    std::erase_if(libraries_, [](const auto& known) { return known.expired(); });
  }
  libraries_.push_back(library);
}

std::vector<std::shared_ptr<const SourceLines>> Backtraces::Libraries() {
  std::vector<std::shared_ptr<const SourceLines>> alive;
  const absl::MutexLock lock(&mutex_);
  for (const auto& known : libraries_) {
    if (auto library = known.lock()) alive.push_back(std::move(library));
  }
  return alive;
}

std::string Backtraces::WithSourceLines(const std::string& message) {
  const std::vector<std::shared_ptr<const SourceLines>> alive = Libraries();
  std::vector<std::string> lines = absl::StrSplit(message, '\n');
  int frames = 0;
  for (std::string& line : lines) {
    if (!line.starts_with("  at ") || !line.ends_with(')') || ++frames > kMostFrames) continue;
    if (const std::string place = LineOfFrame(line, alive); !place.empty()) line += " " + place;
  }
  return absl::StrJoin(lines, "\n");
}

}  // namespace farcall::client
