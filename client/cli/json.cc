#include "client/cli/json.h"

#include "client/cli/console.h"
#include "common/value/status.h"

namespace farcall::cli {
namespace {

constexpr int kJsonVersion = 1;

}  // namespace

void PrintJson(JsonFields fields) {
  fields["format_version"] = kJsonVersion;
  PrintResult(FormatJson(Map::Of(std::move(fields))) + "\n");
}

RetValue ErrorFields(const Error& error) {
  return Map::Of({{"kind", NameOf(error.kind())}, {"message", error.what()}});
}

RetValue BuildFields(const std::optional<BuildInfo>& build) {
  if (!build) return {};
  return Map::Of(
      {{"commands", build->commands}, {"cached", build->cached}, {"compiler", build->compiler}});
}

}  // namespace farcall::cli
