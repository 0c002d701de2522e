#include "client/workload/expected.h"

#include <algorithm>

#include "client/workload/model.h"
#include "client/workload/named_arrays.h"
#include "client/workload/specs.h"
#include "common/types/generate.h"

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

std::vector<std::string> ResultNames(Session& session, const Workload& workload,
                                     const Module& module, const PackedFunc& function) {
  std::vector<std::string> names = OutputPicker(workload.check.output_specs).Names();
  if (!names.empty()) return names;
  if (const std::optional<Map> graph =
          FetchGraph(workload.module.name, module, workload.function)) {
    names = OutputNames(*graph, workload.options.model);
  } else if (const std::optional<types::Signature> signature = SignatureOf(session, function)) {
    for (types::Output& output : types::DescribeOutputs(*signature, {}))
      names.push_back(std::move(output.name));
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) names[i] = NameOfUnnamed(i);
  }
  return names;
}

std::vector<RetValue> ExpectedValues(Session& session, const Workload& workload,
                                     const Module& module, const PackedFunc& function) {
  std::vector<std::string> names;
  if (HasNamedArrays(workload.check.expect) && function.defined())
    names = ResultNames(session, workload, module, function);
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::count(workload.check.skip, name) != 0;
  });
  std::vector<RetValue> values;
  for (const Argument& expected : MatchExpected(workload.check.expect, names)) {
    values.push_back(Fetch(session, expected.Local(workload.inputs.seed + values.size())));
  }
  return values;
}

}  // namespace farcall::workload
