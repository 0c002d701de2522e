// farcall/workload.h for farcall/_workload.py, which passes each struct as a dict of plain values.
#include "client/python/ext/workload.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "client/python/ext/bench.h"
#include "client/python/ext/bindings.h"
#include "client/python/ext/reference.h"
#include "client/python/ext/steps.h"
#include "common/value/status.h"

namespace farcall::python {
namespace {

ModuleSpec ReadModule(const nb::dict& fields) {
  ModuleSpec spec;
  const auto name = nb::cast<nb::bytes>(fields["module"]);  // As the file system encodes it.
  spec.name.assign(name.c_str(), name.size());
  ReadField(fields, "sources", spec.build.sources);
  ReadField(fields, "cflags", spec.build.flags);
  ReadField(fields, "cc", spec.build.compiler);
  ReadField(fields, "sysroot", spec.build.sysroot);
  ReadField(fields, "headers", spec.build.headers);
  return spec;
}

Implementation ReadImplementation(const nb::dict& fields, Converter& converter) {
  Implementation code = {ReadModule(fields)};
  ReadField(fields, "function", code.function);
  ReadField(fields, "signature", code.signature);
  code.arguments = ReadConstants(fields["call_args"], converter);
  if (!fields["setup"].is_none()) code.setup = ReadSteps(fields["setup"], converter);
  if (!fields["teardown"].is_none()) code.teardown = ReadSteps(fields["teardown"], converter);
  return code;
}

std::vector<Dim> ReadDims(const nb::dict& fields) {
  std::vector<std::string> texts;
  ReadField(fields, "dims", texts);
  std::vector<Dim> dims;
  dims.reserve(texts.size());
  for (const std::string& text : texts) dims.push_back(Dim::Parse(text));
  return dims;
}

std::optional<DLDevice> ReadDevice(const nb::dict& fields) {
  std::optional<std::string> name;
  ReadField(fields, "device", name);
  return name ? std::optional(DeviceNamed(*name)) : std::nullopt;
}

std::vector<Argument> ReadArguments(const nb::dict& fields, const char* name,
                                    Converter& converter) {
  std::vector<Argument> arguments;
  const nb::object given = fields[name];
  for (const nb::handle value : given) {
    if (nb::isinstance<Argument>(value)) {
      arguments.push_back(nb::cast<const Argument&>(value));
      continue;
    }
    absl::StatusOr<RetValue> converted = Catch([&] { return converter.Convert(value); });
    ThrowIfError(WithContext(converted.status(), Cat(name, "[", arguments.size(), "]")));
    arguments.emplace_back(*std::move(converted));
  }
  return arguments;
}

}  // namespace

Workload ReadWorkload(const nb::dict& fields, Converter& converter) {
  Workload job = {.module = ReadModule(fields), .device = ReadDevice(fields)};
  ReadField(fields, "function", job.function);
  ReadField(fields, "signature", job.options.signature);
  ReadField(fields, "grid", job.options.grid);
  ReadField(fields, "block", job.options.block);
  ReadField(fields, "outputs", job.options.model.outputs);
  ReadField(fields, "quantize", job.options.model.quantize);
  ReadField(fields, "dequantize", job.options.model.dequantize);
  ReadField(fields, "threads", job.options.model.threads);
  std::optional<int64_t> timeout_ns;
  ReadField(fields, "timeout", timeout_ns);
  if (timeout_ns) job.options.timeout = std::chrono::nanoseconds(*timeout_ns);

  ReadPreparation(fields, converter, job.options);
  job.inputs.arguments = ReadArguments(fields, "args", converter);
  job.inputs.dims = ReadDims(fields);
  ReadField(fields, "input_specs", job.inputs.specs);
  ReadField(fields, "seed", job.inputs.seed);

  job.check.expect = ReadArguments(fields, "expect", converter);
  if (const nb::object reference = fields["reference"]; !reference.is_none()) {
    job.check.reference = nb::isinstance<nb::dict>(reference)
                              ? ReadImplementation(nb::cast<nb::dict>(reference), converter)
                              : Implementation{.local = ReferenceOf(reference, converter)};
  }
  ReadField(fields, "reference_on_device", job.check.reference_on_device);
  ReadField(fields, "rtol", job.check.rtol);
  ReadField(fields, "atol", job.check.atol);
  ReadField(fields, "skip", job.check.skip);
  ReadField(fields, "lengths", job.check.lengths);
  ReadField(fields, "output_specs", job.check.output_specs);
  return job;
}

namespace {

nb::object CallWorkload(Client& client, const nb::dict& fields) {
  Converter converter;
  const Workload job = ReadWorkload(fields, converter);
  return ToPython(client,
                  client.Use([&](Session& session) { return farcall::Call(session, job).value; }));
}

// Gives `keep` the fields of each record. With `others`, it is a comparison.
void TimeWorkload(Client& client, const nb::dict& fields, const std::vector<nb::dict>& others,
                  const nb::dict& given, const nb::callable& keep) {
  Converter converter;
  const Workload job = ReadWorkload(fields, converter);
  const BenchOptions options = ReadOptions(given, converter);
  const std::vector<Implementation> sides = ReadSides(others, converter);
  const RunOptions run = {.on_record = [&](const Record& record) {
    Client::CallPython([&] { keep(Fields(record)); });
  }};
  client.Use([&](Session& session) {
    sides.empty() ? farcall::Bench(session, job, options, run)
                  : farcall::CompareAll(session, job, sides, options, run);
  });
}

nb::list DescribeModule(Client& client, const nb::dict& fields) {
  const ModuleSpec spec = ReadModule(fields);
  DescribeOptions options = {.dims = ReadDims(fields), .device = ReadDevice(fields)};
  ReadField(fields, "signature", options.signature);
  ReadField(fields, "nodes", options.nodes);
  const ModuleDescription module =
      client.Use([&](Session& session) { return farcall::Describe(session, spec, options); });
  nb::list functions;
  for (const FunctionDescription& function : module.functions) {
    functions.append(nb::make_tuple(
        Text(function.name), Text(function.signature), Text(function.prototype),
        ToPython(client, function.input_specs), ToPython(client, function.output_specs),
        ToPython(client, function.graph ? RetValue(*function.graph) : RetValue())));
  }
  return functions;
}

}  // namespace

std::vector<Implementation> ReadSides(const std::vector<nb::dict>& others, Converter& converter) {
  std::vector<Implementation> sides;
  for (const nb::dict& other : others) {
    sides.emplace_back(ReadImplementation(other, converter)).device = ReadDevice(other);
  }
  return sides;
}

void BindWorkload(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<Argument>(module, "Argument")
      .def("__init__", [](Argument* self, const std::string& text) {
        new (self) Argument(Argument::Parse(text));
      });
  module.def("call_workload", &CallWorkload);
  module.def("time_workload", &TimeWorkload, "session"_a, "workload"_a, "others"_a, "options"_a,
             "keep"_a);
  module.def("describe", &DescribeModule);
}

}  // namespace farcall::python
