#include "client/workload/fingerprint.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "common/wire/sha256.h"

namespace farcall::workload {
namespace {

// FormatValue shows only the ends of a large tensor.
std::string FingerprintOf(ArgValue value) {
  constexpr size_t kDigestBytes = 8;
  if (value.IsObjectRef<Map>()) {
    const auto map = value.As<Map>();
    std::vector<std::string> entries;
    for (size_t i = 0; i < map.size(); ++i) {
      entries.push_back(Cat(map.key(i), ": ", FingerprintOf(map.value(i))));
    }
    return Cat("{", absl::StrJoin(entries, ", "), "}");
  }
  if (!value.IsObjectRef<Tensor>()) return FormatValue(value);
  const Tensor tensor = value.As<Tensor>();
  if (tensor.is_remote()) return value.TypeName();
  const std::string digest =
      Sha256().Add({static_cast<const char*>(tensor.data()), tensor.byte_size()}).Finish();
  return Cat(value.TypeName(), "#", absl::BytesToHexString(digest.substr(0, kDigestBytes)));
}

}  // namespace

std::string Fingerprint(const std::vector<Argument>& arguments, uint64_t seed) {
  std::vector<std::string> texts;
  texts.reserve(arguments.size());
  for (const Argument& argument : arguments) texts.push_back(FingerprintOf(argument.Local(seed)));
  return absl::StrJoin(texts, " ");
}

}  // namespace farcall::workload
