#include "client/workload/container_argument.h"

#include <map>
#include <vector>

#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "client/workload/refuse.h"
#include "common/wire/limits.h"
#include "farcall/argument.h"

namespace farcall::workload {
namespace {

class ContainerParser {
 public:
  explicit ContainerParser(std::string_view text) : rest_(text) {}

  RetValue Whole() {
    RetValue value = Item(0);
    SkipSpaces();
    if (!rest_.empty()) Refuse("there is more after the closing bracket");
    return value;
  }

 private:
  void SkipSpaces() {
    while (!rest_.empty() && absl::ascii_isspace(rest_[0])) rest_.remove_prefix(1);
  }

  bool TakeIf(char wanted) {
    SkipSpaces();
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // Whether another item follows. A comma may follow the last.
  bool HasMore(char closer, bool is_first) {
    if (TakeIf(closer)) return false;
    if (!is_first && !TakeIf(',')) Refuse("expected ',' or '", std::string(1, closer), "'");
    return !TakeIf(closer);
  }

  std::string Take(size_t size) {
    std::string taken(rest_.substr(0, size));
    rest_.remove_prefix(taken.size());
    absl::StripAsciiWhitespace(&taken);
    return taken;
  }

  // As JSON has it.
  std::string Quoted() {
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    const auto text = nlohmann::json::parse(Take(end + 1), nullptr, /*allow_exceptions=*/false);
    if (!text.is_string()) Refuse("a string in quotes is not as JSON has it");
    return text.get<std::string>();
  }

  // A tensor's values go on until the next key, tensor or bracket.
  RetValue Plain() {
    size_t end = rest_.find_first_of(",]}");
    const bool is_tensor = rest_.substr(0, end).find('=') != std::string_view::npos;
    while (is_tensor && end < rest_.size() && rest_[end] == ',') {
      const size_t next = rest_.find_first_of(",]}=:[{\"", end + 1);
      if (next == std::string_view::npos ||
          std::string_view(",]}").find(rest_[next]) == std::string_view::npos)
        break;
      end = next;
    }
    return Argument::Parse(Take(end)).Local(seed_++);
  }

  RetValue Item(int depth) {
    if (depth > wire::kMaxValueDepth)
      Refuse("lists and maps nest at most ", wire::kMaxValueDepth, " deep");
    if (TakeIf('[')) {
      std::vector<RetValue> items;
      while (HasMore(']', items.empty())) items.push_back(Item(depth + 1));
      return List::Of(std::move(items));
    }
    if (!TakeIf('{')) return rest_.starts_with('"') ? RetValue(Quoted()) : Plain();
    std::map<std::string, RetValue> entries;
    while (HasMore('}', entries.empty())) {
      const std::string key = rest_.starts_with('"') ? Quoted() : Take(rest_.find_first_of(":=,}"));
      if (!TakeIf(':')) Refuse("expected ':' after the key '", key, "'");
      if (!entries.emplace(key, Item(depth + 1)).second)
        Refuse("the key '", key, "' is there twice");
    }
    return Map::Of(std::move(entries));
  }

  std::string_view rest_;
  uint64_t seed_ = 0;  // So that two random tensors differ.
};

}  // namespace

RetValue ParseContainer(std::string_view text) { return ContainerParser(text).Whole(); }

}  // namespace farcall::workload
