#include "common/pool/records.h"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/wire/address.h"

namespace farcall::pool {
namespace {

using Json = nlohmann::json;

constexpr char kRoot[] = "farcall/v1/";
constexpr size_t kLongestName = 64;
constexpr size_t kLongestText = 260;  // Of a host's name and a port.
constexpr size_t kMostLabels = 32;
constexpr size_t kLongestRecord = 64 << 10;

bool IsName(std::string_view text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
  };
  return !text.empty() && text.size() <= kLongestName && std::ranges::all_of(text, is_plain);
}

absl::Status NotAName(const char* what, std::string_view text) {
  return BadArgument("'", ToPrintable(text), "' is not ", what, ": use 1 to ", kLongestName,
                     " letters, digits, '_', '-' and '.'");
}

// Throws if it is of another type.
int64_t IntegerOf(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? 0 : found->get_ref<const Json::number_integer_t&>();
}

// Unknown keys are passed over, so that a later release can add some.
template <typename Record, typename Reader>
std::optional<Record> ReadRecord(std::string_view text, const Reader& read) {
  if (text.size() > kLongestRecord) return std::nullopt;
  try {
    Record record = read(Json::parse(text));
    if (CheckLabels(record.labels).ok()) return record;
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

absl::StatusOr<Folders> Folders::Of(const std::string& pool) {
  if (!IsName(pool)) return NotAName("a pool's name", pool);
  const std::string all = Cat(kRoot, pool, "/");
  return Folders{all, all + "devices/", all + "queue/", all + "claims/"};
}

std::optional<Device> Device::Parse(std::string_view address, std::string_view json) {
  if (!IsDeviceAddress(address)) return std::nullopt;
  return ReadRecord<Device>(json, [&](const Json& object) {
    Device device = {object.at("labels").get<Labels>(), ToPrintable(object.value("holder", "")),
                     IntegerOf(object, "held_since")};
    device.labels[kAddressLabel] = address;
    return device;
  });
}

std::string Device::ToJson() const {
  Json object = {{"labels", labels}};
  if (!holder.empty()) object.update({{"holder", holder}, {"held_since", held_since}});
  return object.dump();
}

std::optional<Ticket> Ticket::Parse(std::string_view json) {
  return ReadRecord<Ticket>(json, [](const Json& object) {
    return Ticket{
        ToPrintable(object.value("client", "")),
        static_cast<int>(std::clamp<int64_t>(IntegerOf(object, "priority"), INT_MIN, INT_MAX)),
        object.at("labels").get<Labels>(), object.value("avoid", std::set<std::string>()),
        IntegerOf(object, "place")};
  });
}

std::string Ticket::ToJson() const {
  Json object = {{"client", client}, {"priority", priority}, {"labels", labels}};
  if (!avoid.empty()) object["avoid"] = avoid;
  if (place != 0) object["place"] = place;
  return object.dump();
}

bool Ticket::Accepts(const std::string& address, const Labels& offered) const {
  return !avoid.contains(address) && HasLabels(offered, labels);
}

bool IsDeviceAddress(std::string_view text) {
  const absl::StatusOr<wire::Address> address = wire::Address::Parse(text);
  return address.ok() && address->socket.empty() && address->port != 0 &&
         address->ToString() == text && text.size() <= kLongestText;
}

bool HasLabels(const Labels& offered, const Labels& wanted) {
  return std::ranges::includes(offered, wanted);
}

absl::Status CheckLabels(const Labels& labels) {
  if (labels.size() > kMostLabels) {
    return BadArgument("there may be ", kMostLabels, " labels at most, with the built-in ones");
  }
  for (const auto& [key, value] : labels) {
    if (!IsName(key)) return NotAName("a label's key", key);
    if (value == ToPrintable(value)) continue;
    return BadArgument("the value of the label '", key, "' must be at most ", kLongestText,
                       " printable ASCII characters");
  }
  return absl::OkStatus();
}

absl::StatusOr<Labels> ParseLabels(const std::vector<std::string>& texts) {
  Labels labels;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) return BadArgument("--label ", text, ": write KEY=VALUE");
    if (!labels.emplace(text.substr(0, equals), text.substr(equals + 1)).second) {
      return BadArgument("--label: the key '", text.substr(0, equals), "' is given twice");
    }
  }
  FARCALL_RETURN_IF_ERROR(WithContext(CheckLabels(labels), "--label"));
  return labels;
}

std::string LabelText(const Labels& labels) {
  return absl::StrJoin(labels, ", ", absl::PairFormatter("="));
}

std::string ToPrintable(std::string_view text) {
  std::string printable(text.substr(0, kLongestText));
  std::ranges::replace_if(
      printable, [](char c) { return !absl::ascii_isprint(c); }, '?');
  return printable;
}

std::string HostName() {
  char name[256] = {};
  gethostname(name, sizeof(name) - 1);
  return name;
}

}  // namespace farcall::pool
