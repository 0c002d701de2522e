// farcall/results.h for farcall/_results.py. A record crosses as its JSON, beside its fields.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "client/python/ext/bench.h"
#include "client/python/ext/bindings.h"

namespace farcall::python {
namespace {

using RecordTexts = std::vector<std::string>;

std::vector<Record> ParseEach(const RecordTexts& texts) {
  std::vector<Record> records;
  records.reserve(texts.size());
  for (const std::string& text : texts) records.push_back(std::move(ParseResults(text).at(0)));
  return records;
}

nb::list TextList(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(Text(text));
  return list;
}

nb::dict SideFields(const RecordSide& side) {
  nb::dict fields;
  fields["module"] = Text(side.module);
  fields["function"] = Text(side.function);
  fields["cflags"] = Text(side.cflags);
  fields["controls"] = Text(side.controls);
  nb::list commands;
  for (const std::vector<std::string>& command : side.commands) commands.append(TextList(command));
  fields["commands"] = commands;
  fields["compiler"] = Text(side.compiler);
  fields["server"] = side.server;
  fields["result"] = Fields(side.result);
  return fields;
}

}  // namespace

nb::dict Fields(const Record& record) {
  nb::dict fields;
  fields["date"] = record.date;
  fields["device"] = record.device;
  fields["server_version"] = Text(record.server_version);
  fields["arguments"] = TextList(record.arguments);
  fields["point"] = record.point;
  nb::list sides;
  for (const RecordSide& side : record.sides) sides.append(SideFields(side));
  fields["sides"] = sides;
  fields["comparison"] = nb::none();
  if (const std::optional<Comparison>& both = record.comparison) {
    fields["comparison"] = Fields(CompareResult{.ratio = both->ratio,
                                                .ci = both->ci,
                                                .verdict = both->verdict,
                                                .verdict_withheld = both->verdict_withheld,
                                                .a = record.sides[0].result,
                                                .b = record.sides[1].result,
                                                .warnings = both->warnings,
                                                .margin = both->margin,
                                                .confidence = both->confidence});
  }
  fields["_json"] = FormatResults({&record, 1}, ResultFormat::kJson);
  return fields;
}

void BindResults(nb::module_& module) {
  module.def("format_results", [](const RecordTexts& records, const std::string& format) {
    return Text(FormatResults(ParseEach(records), ParseResultFormat(format)));
  });
  module.def("save_results", [](const RecordTexts& records, const std::filesystem::path& file) {
    SaveResults(file, ParseEach(records));
  });
  module.def("read_results", [](const std::filesystem::path& file) {
    nb::list records;
    for (const Record& record : ReadResults(file)) records.append(Fields(record));
    return records;
  });
  module.def("warnings_of",
             [](const RecordTexts& records) { return TextList(WarningsOf(ParseEach(records))); });
  module.def("gate", [](const RecordTexts& records, double fraction) {
    const GateResult gate = Gate(ParseEach(records), fraction);
    constexpr const char* kNames[] = {"passed", "slower", "cannot_tell"};
    return nb::make_tuple(kNames[static_cast<int>(gate.status)], TextList(gate.reasons));
  });
  module.def("report",
             [](const std::vector<std::filesystem::path>& files, const std::string& format) {
               return Text(Report(files, ParseResultFormat(format)));
             });
}

}  // namespace farcall::python
