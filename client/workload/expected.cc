#include "client/workload/expected.h"

namespace farcall::workload {

RetValue Fetch(Session& session, ArgValue value) {
  if (value.IsObjectRef<Tensor>() && value.As<Tensor>().is_remote()) return session.Download(value);
  if (value.IsObjectRef<List>()) {
    const auto list = value.As<List>();
    std::vector<RetValue> items;
    for (const RetValue& item : list) items.push_back(Fetch(session, item));
    return list.is_tuple() ? List::Tuple(std::move(items)) : List::Of(std::move(items));
  }
  if (value.IsObjectRef<Map>()) {
    const auto map = value.As<Map>();
    std::map<std::string, RetValue> entries;
    for (size_t i = 0; i < map.size(); ++i)
      entries.emplace(map.key(i), Fetch(session, map.value(i)));
    return Map::Of(std::move(entries));
  }
  return value;
}

std::vector<RetValue> ExpectedValues(Session& session, const Workload& workload) {
  std::vector<RetValue> values;
  values.reserve(workload.check.expect.size());
  for (const Argument& expected : workload.check.expect) {
    values.push_back(Fetch(session, expected.Local(workload.inputs.seed + values.size())));
  }
  return values;
}

}  // namespace farcall::workload
