#include "client/profile/hot_code.h"

#include <algorithm>
#include <map>
#include <set>

#include "client/profile/disassembly.h"

namespace farcall::profile {
namespace {

constexpr double kLeastHotShare = 0.03;
constexpr size_t kMostHotCode = 8;
// More than a worker sends.
constexpr size_t kLongestWindow = 256 << 10;

// The indexes of a stretch of instructions, with both ends.
struct Stretch {
  auto operator<=>(const Stretch&) const = default;

  size_t first = 0;
  size_t last = 0;
};

// A backward jump also leads to a shared epilogue, from which nothing comes back.
bool LeadsBack(const std::vector<Instruction>& code, Stretch loop) {
  std::set<uint64_t> targets;
  bool is_reached = true;
  for (size_t i = loop.first; i < loop.last; ++i) {
    const Instruction::Flow flow = code[i].flow;
    if (is_reached && code[i].target && flow != Instruction::Flow::kCalls) {
      targets.insert(*code[i].target);
    }
    is_reached =
        (is_reached && flow != Instruction::Flow::kJumps) || targets.contains(code[i + 1].address);
  }
  return is_reached;
}

// The shortest first. Jumps to one place make one loop.
std::vector<Stretch> FindLoops(const std::vector<Instruction>& code) {
  std::map<size_t, size_t> last_by_first;
  for (size_t i = 0; i < code.size(); ++i) {
    if (!code[i].target || code[i].flow == Instruction::Flow::kCalls) continue;
    const auto head = std::ranges::lower_bound(code, *code[i].target, {}, &Instruction::address);
    const auto first = static_cast<size_t>(head - code.begin());
    if (first <= i && head->address == *code[i].target && LeadsBack(code, {first, i})) {
      last_by_first[first] = i;
    }
  }
  std::vector<Stretch> loops;
  loops.reserve(last_by_first.size());
  for (const auto& [first, last] : last_by_first) loops.push_back({first, last});
  std::ranges::stable_sort(loops, {}, [](Stretch loop) { return loop.last - loop.first; });
  return loops;
}

// The hot code of one window of a library.
class WindowReader {
 public:
  WindowReader(std::vector<Instruction> code, const std::map<uint64_t, double>& shares,
               Symbolizer& symbolizer)
      : code_(std::move(code)), shares_(shares), symbolizer_(symbolizer) {}

  // Each instruction belongs to the shortest loop around it, or else to the rest.
  void AddTo(std::vector<HotCode>& found) {
    std::vector<Stretch> stretches = FindLoops(code_);
    stretches.push_back({0, code_.size() - 1});
    std::vector<bool> is_taken(code_.size());
    for (const Stretch& stretch : stretches) {
      std::vector<size_t> own;
      double share = 0;
      for (size_t i = stretch.first; i <= stretch.last; ++i) {
        if (is_taken[i]) continue;
        is_taken[i] = true;
        own.push_back(i);
        share += ShareOf(i);
      }
      if (share < kLeastHotShare) continue;
      const bool is_loop = &stretch != &stretches.back();
      if (!is_loop) TrimToSamples(own);
      const auto by_share = [this](size_t i) { return ShareOf(i); };
      HotCode& hot = found.emplace_back(
          Describe(own, is_loop ? stretch.last : std::ranges::max(own, {}, by_share)));
      hot.is_loop = is_loop;
      hot.share = std::min(share, 1.0);
    }
  }

 private:
  double ShareOf(size_t i) const {
    const auto known = shares_.find(code_[i].address);
    return known == shares_.end() ? 0 : known->second;
  }

  // It keeps the instruction before the first sample, which may be the slow one.
  void TrimToSamples(std::vector<size_t>& own) const {
    while (ShareOf(own.back()) == 0) own.pop_back();
    const auto first = std::ranges::find_if(own, [this](size_t i) { return ShareOf(i) > 0; });
    if (first != own.begin()) own.erase(own.begin(), first - 1);
  }

  HotCode Describe(const std::vector<size_t>& own, size_t named_after) {
    const StackFrame place = symbolizer_.FramesAt(code_[named_after].address).front();
    HotCode hot = {.function = place.function,
                   .library = symbolizer_.name(),
                   .file = place.file,
                   .line = place.line};
    for (const size_t i : own) {
      const Instruction& instruction = code_[i];
      const StackFrame frame = symbolizer_.FramesAt(instruction.address).front();
      std::string text = instruction.text;
      if (instruction.flow == Instruction::Flow::kCalls && instruction.target) {
        if (const auto callee = symbolizer_.FunctionAt(*instruction.target)) {
          text += Cat(" <", *callee, ">");
        }
      }
      hot.instructions.push_back(
          {instruction.address, std::move(text), ShareOf(i), frame.file, frame.line});
    }
    return hot;
  }

  const std::vector<Instruction> code_;
  const std::map<uint64_t, double>& shares_;
  Symbolizer& symbolizer_;
};

}  // namespace

absl::StatusOr<std::vector<HotCode>> FindHotCode(const v1::CodeProfile& sent, double all_ns,
                                                 const std::string& triple,
                                                 const Symbolizers& symbolizers) {
  std::vector<std::map<uint64_t, double>> shares(symbolizers.size());
  for (const v1::CodeProfile::Stack& stack : sent.stacks()) {
    if (stack.locations().empty()) continue;
    const v1::CodeProfile::Location& leaf = sent.locations(stack.locations(0));
    shares[leaf.library()][leaf.address()] += static_cast<double>(stack.cpu_ns()) / all_ns;
  }
  std::vector<HotCode> found;
  size_t windows_read = 0;
  for (const v1::CodeProfile::Code& window : sent.code()) {
    const std::map<uint64_t, double>& own = shares[window.library()];
    const std::string_view bytes(window.bytes().data(),
                                 std::min(window.bytes().size(), kLongestWindow));
    double share = 0;
    for (auto next = own.lower_bound(window.address());
         next != own.end() && next->first - window.address() < bytes.size(); ++next) {
      share += next->second;
    }
    if (share < kLeastHotShare || ++windows_read > kMostHotCode) continue;
    Symbolizer& symbolizer = *symbolizers[window.library()];
    FARCALL_ASSIGN_OR_RETURN(
        std::vector<Instruction> code,
        Disassemble({triple, window.address(), bytes, !symbolizer.IsArmCode(window.address())}));
    WindowReader(std::move(code), own, symbolizer).AddTo(found);
  }
  std::ranges::stable_sort(found, std::greater(), &HotCode::share);
  found.resize(std::min(found.size(), kMostHotCode));
  return found;
}

}  // namespace farcall::profile
