#include "server/worker/profile/profile_writer.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "server/linker/shared_library.h"
#include "server/worker/profile/registers.h"
#include "server/worker/profile/stack_sampler.h"

namespace farcall::server {
namespace {

// Past the first, the lighter stacks lose their callers. Past the second, they lose all.
constexpr size_t kMostBytesWithCallers = 500 << 10;
constexpr size_t kMostStackBytes = 750 << 10;
constexpr size_t kMostCodeBytes = 256 << 10;
constexpr size_t kMostCodeWindows = 16;
constexpr size_t kLongestSymbol = 1024;
// A longer function is sent only around its samples, as far as this reaches.
constexpr uintptr_t kLongestWholeFunction = 128 << 10;
constexpr uintptr_t kCodeReach = 512;

struct SampleSum {
  uint64_t samples = 0;
  uint64_t cpu_ns = 0;
};

struct DistinctStack {
  auto operator<=>(const DistinctStack&) const = default;

  uint32_t thread = 0;
  bool is_complete = false;
  std::vector<uintptr_t> addresses;
};

bool IsOwnCode(const CodeSegment* segment) { return segment != nullptr && segment->is_own; }

// The heaviest first.
std::vector<std::pair<DistinctStack, SampleSum>> SumStacks(const SampleLog& log,
                                                           const CodeMap& code,
                                                           uint64_t late_cpu_ns) {
  uint64_t late_samples = 0;
  log.ForEach([&](const StackSample& sample) {
    if (sample.thread == StackSampler::kLateThreads) ++late_samples;
  });
  std::map<DistinctStack, SampleSum> sums;
  log.ForEach([&](const StackSample& sample) {
    std::vector<uintptr_t> addresses(sample.addresses.begin(), sample.addresses.end());
    while (addresses.size() > 1 && IsOwnCode(code.Find(addresses.back()))) addresses.pop_back();
    SampleSum& sum = sums[{sample.thread, sample.is_complete, std::move(addresses)}];
    ++sum.samples;
    sum.cpu_ns +=
        sample.thread == StackSampler::kLateThreads ? late_cpu_ns / late_samples : sample.cpu_ns;
  });
  std::vector<std::pair<DistinctStack, SampleSum>> sorted(sums.begin(), sums.end());
  std::ranges::stable_sort(sorted, std::greater(), [](auto& each) { return each.second.cpu_ns; });
  return sorted;
}

class StackWriter {
 public:
  StackWriter(const CodeMap& code, v1::CodeProfile& out) : code_(code), out_(out) {}

  void AddStack(const DistinctStack& stack, const SampleSum& sum) {
    if (bytes_ >= kMostStackBytes) {
      if (rest_ == nullptr) rest_ = out_.add_stacks();
      rest_->set_samples(rest_->samples() + sum.samples);
      rest_->set_cpu_ns(rest_->cpu_ns() + sum.cpu_ns);
      return;
    }
    const size_t depth = bytes_ < kMostBytesWithCallers ? stack.addresses.size() : 1;
    v1::CodeProfile::Stack& sent = *out_.add_stacks();
    for (size_t i = 0; i < depth; ++i) sent.add_locations(LocationOf(stack.addresses[i]));
    sent.set_thread(stack.thread);
    sent.set_samples(sum.samples);
    sent.set_cpu_ns(sum.cpu_ns);
    sent.set_truncated(!stack.is_complete || depth < stack.addresses.size());
    Count(sent);
    self_ns_[stack.addresses[0]] += sum.cpu_ns;
  }

  // Call it after the last stack.
  void AddCode() {
    std::vector<Window> windows = FindWindows();
    std::ranges::stable_sort(windows, std::greater(), &Window::cpu_ns);
    windows.resize(std::min(windows.size(), kMostCodeWindows));
    size_t room = kMostCodeBytes;
    for (const auto& [segment, begin, end, cpu_ns] : windows) {
      const size_t size = std::min(end - begin, room);
      if (size == 0) break;
      room -= size;
      v1::CodeProfile::Code& sent = *out_.add_code();
      sent.set_library(LibraryOf(segment));
      sent.set_address(begin - segment->base);
      sent.set_bytes(reinterpret_cast<const char*>(begin), size);
    }
  }

 private:
  struct Extent {
    uintptr_t end = 0;
    uint32_t index = 0;
  };

  struct Window {
    const CodeSegment* segment = nullptr;
    uintptr_t begin = 0;
    uintptr_t end = 0;
    uint64_t cpu_ns = 0;
  };

  void Count(const google::protobuf::MessageLite& added) { bytes_ += added.ByteSizeLong() + 3; }

  uint32_t LibraryOf(const CodeSegment* segment) {
    const auto [known, is_new] =
        libraries_.try_emplace(segment == nullptr ? UINTPTR_MAX : segment->base, libraries_.size());
    if (!is_new) return known->second;
    v1::CodeProfile::Library& sent = *out_.add_libraries();
    if (segment == nullptr) return known->second;
    const auto module = SharedLibrary::Containing(reinterpret_cast<const void*>(segment->begin));
    // One that the server has in its cache is there under another name.
    const bool is_system = segment->path.starts_with("/lib") || segment->path.starts_with("/usr/");
    sent.set_name(module != nullptr && !is_system ? module->name()
                  : segment->path.empty()         ? "farcall-worker"
                                                  : segment->path);
    sent.set_build_id(segment->build_id);
    sent.set_is_module(module != nullptr);
    sent.set_is_server(IsOwnCode(segment));
    Count(sent);
    return known->second;
  }

  uint32_t LocationOf(uintptr_t address) {
    const CodeSegment* segment = code_.Find(address);
    const auto [known, is_new] =
        locations_.try_emplace(segment == nullptr ? 0 : address, locations_.size());
    if (!is_new) return known->second;
    v1::CodeProfile::Location& sent = *out_.add_locations();
    sent.set_library(LibraryOf(segment));
    if (segment == nullptr) return known->second;
    sent.set_address(address - segment->base);
    if (FunctionAt(address) == functions_.end()) AddFunction(*segment, address);
    if (const auto function = FunctionAt(address); function != functions_.end()) {
      sent.set_function(function->second.index);
    }
    Count(sent);
    return known->second;
  }

  std::map<uintptr_t, Extent>::const_iterator FunctionAt(uintptr_t address) const {
    auto next = functions_.upper_bound(address);
    return next != functions_.begin() && address < (--next)->second.end ? next : functions_.end();
  }

  void AddFunction(const CodeSegment& segment, uintptr_t address) {
    Dl_info found = {};
    void* row = nullptr;
    dladdr1(reinterpret_cast<const void*>(address), &found, &row, RTLD_DL_SYMENT);
    uintptr_t begin = CodeAddress(reinterpret_cast<uintptr_t>(found.dli_saddr));
    uintptr_t size = row != nullptr ? static_cast<const ElfW(Sym)*>(row)->st_size : 0;
    const bool is_exported = found.dli_sname != nullptr && address - begin < size;
    if (!is_exported) {
      const std::optional<UnwindEntry> entry = segment.unwind_table.Find(address);
      if (!entry) return;
      begin = entry->begin;
      size = entry->size;
    }
    functions_[begin] = {begin + size, static_cast<uint32_t>(out_.functions_size())};
    v1::CodeProfile::Function& sent = *out_.add_functions();
    sent.set_library(LibraryOf(&segment));
    sent.set_address(begin - segment.base);
    sent.set_size(size);
    if (is_exported) sent.set_symbol(std::string(found.dli_sname).substr(0, kLongestSymbol));
    Count(sent);
  }

  // Each begins where an instruction does: at a function's start, or at a sample.
  std::vector<Window> FindWindows() const {
    std::vector<Window> windows;
    for (const auto& [address, cpu_ns] : self_ns_) {
      const CodeSegment* segment = code_.Find(address);
      if (segment == nullptr || !segment->is_readable || IsOwnCode(segment)) continue;
      uintptr_t begin = address;
      uintptr_t end = address + kCodeReach;
      if (const auto function = FunctionAt(address); function != functions_.end()) {
        const bool is_short = function->second.end - function->first <= kLongestWholeFunction;
        if (is_short) begin = std::max(function->first, segment->begin);
        end = is_short ? function->second.end : std::min(end, function->second.end);
      }
      if (windows.empty() || windows.back().end <= begin) windows.push_back({segment, begin});
      windows.back().end = std::min(end, segment->end);
      windows.back().cpu_ns += cpu_ns;
    }
    return windows;
  }

  const CodeMap& code_;
  v1::CodeProfile& out_;
  size_t bytes_ = 0;
  v1::CodeProfile::Stack* rest_ = nullptr;
  // The keys of these are addresses in this process.
  std::map<uintptr_t, uint32_t> libraries_;
  std::map<uintptr_t, uint32_t> locations_;
  std::map<uintptr_t, Extent> functions_;
  std::map<uintptr_t, uint64_t> self_ns_;
};

}  // namespace

void WriteStacks(const SampleLog& log, const CodeMap& code, uint64_t late_cpu_ns,
                 v1::CodeProfile& out) {
  StackWriter writer(code, out);
  for (const auto& [stack, sum] : SumStacks(log, code, late_cpu_ns)) writer.AddStack(stack, sum);
  writer.AddCode();
}

}  // namespace farcall::server
