#include "server/worker/guard_pages.h"

#include <sys/mman.h>

#include <set>

#include "common/value/elements.h"
#include "common/value/status.h"
#include "server/ipc/guards.h"

namespace farcall::server {
namespace {

// It changes only between tasks, when no function runs.
std::set<const GuardPages*> all_guard_pages;

}  // namespace

GuardPages::GuardPages(const std::string& name, Tensor tensor, uint64_t offset)
    : tensor_(std::move(tensor)) {
  const ipc::Guards guards(BytesOf(tensor_), offset, /*paged=*/true);
  constexpr const char* kAdvice = "; check its loops' bounds";
  sides_[0] = {guards.pages_before(), Cat("it went before the start of ", name, kAdvice)};
  sides_[1] = {guards.pages_after(), Cat("it went past the end of ", name, kAdvice)};
  // This fails only in a process with too many mappings, where the canaries still serve.
  for (const Side& side : sides_) mprotect(side.pages.data(), side.pages.size(), PROT_NONE);
  all_guard_pages.insert(this);
}

GuardPages::~GuardPages() {
  all_guard_pages.erase(this);
  for (const Side& side : sides_) {
    mprotect(side.pages.data(), side.pages.size(), PROT_READ | PROT_WRITE);
  }
}

std::string_view GuardPages::Explain(const void* address) {
  for (const GuardPages* guarded : all_guard_pages) {
    for (const auto& [pages, explanation] : guarded->sides_) {
      if (address >= pages.data() && address < pages.data() + pages.size()) return explanation;
    }
  }
  return "";
}

}  // namespace farcall::server
