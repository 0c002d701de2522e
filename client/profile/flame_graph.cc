// A flame graph in plain HTML. Each box is a function, as wide as its share, above its caller.
#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "client/profile/formats.h"
#include "client/profile/shares.h"
#include "client/profile/tables.h"
#include "client/results/page.h"

namespace farcall::profile {
namespace {

constexpr double kNarrowestBox = 0.001;
constexpr int kMostFlameRows = 64;
constexpr int kFlameRowPixels = 21;

struct FlameBox {
  std::string function;
  std::string library;
  bool is_inlined = false;
  double share = 0;
  std::map<std::string, size_t> callees;  // Indexes of boxes, by name.
};

class FlameTree {
 public:
  explicit FlameTree(const SideProfile& profile) {
    const double all_ns = SampledNs(profile);
    for (const SampledStack& stack : profile.stacks) {
      const double share = static_cast<double>(stack.cpu_ns) / all_ns;
      size_t box = stack.truncated ? Grow(0, {"[unknown callers]", "", false, share}) : 0;
      for (size_t depth = stack.locations.size(); depth-- > 0;) {
        const CodeLocation& location = profile.locations[stack.locations[depth]];
        for (size_t i = location.frames.size(); i-- > 0;) {
          const bool is_inlined = i + 1 < location.frames.size();
          box = Grow(box, {location.frames[i].function, location.library, is_inlined, share});
        }
      }
    }
  }

  std::string Html() {
    Draw(boxes_[0], 0, 0);
    return absl::StrFormat("<div class=\"flame\" style=\"height:%dpx\">\n%s</div>\n",
                           rows_ * kFlameRowPixels, html_);
  }

 private:
  size_t Grow(size_t caller, FlameBox callee) {
    const auto [known, is_new] = boxes_[caller].callees.try_emplace(callee.function, boxes_.size());
    const size_t index = known->second;
    if (is_new) {
      boxes_.push_back(std::move(callee));
    } else {
      boxes_[index].share += callee.share;
    }
    return index;
  }

  // Each library has a colour.
  void Draw(const FlameBox& box, double left, int row) {
    rows_ = std::max(rows_, row + 1);
    const size_t colour = colours_.try_emplace(box.library, colours_.size()).first->second;
    const std::string tip =
        Cat(box.function, box.is_inlined ? " (inlined)" : "", box.library.empty() ? "" : " in ",
            box.library, ": ", ShareText(box.share));
    absl::StrAppendFormat(
        &html_,
        "<div class=\"c%d%s\" style=\"left:%.3f%%;width:%.3f%%;bottom:%dpx\" title=\"%s\">"
        "<span>%s</span></div>\n",
        colour % results::kColours, box.is_inlined ? " inlined" : "", 100 * left, 100 * box.share,
        row * kFlameRowPixels, results::Escape(tip), results::Escape(box.function));
    for (const auto& [name, index] : box.callees) {
      const FlameBox& callee = boxes_[index];
      if (callee.share >= kNarrowestBox && row + 1 < kMostFlameRows) Draw(callee, left, row + 1);
      left += callee.share;
    }
  }

  std::vector<FlameBox> boxes_ = {{"all", "", false, 1}};
  std::map<std::string, size_t> colours_;
  std::string html_;
  int rows_ = 0;
};

}  // namespace

std::string FlameGraph(const SideProfile& profile) { return FlameTree(profile).Html(); }

}  // namespace farcall::profile
