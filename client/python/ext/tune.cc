// farcall/tune.h and farcall/suite.h, for farcall/_tune.py and farcall/_suite.py. A result crosses
// as its text in each format.
#include "farcall/tune.h"

#include <thread>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "client/python/ext/bench.h"
#include "client/python/ext/bindings.h"
#include "client/python/ext/workload.h"
#include "common/posix/file.h"
#include "farcall/suite.h"

namespace farcall::python {
namespace {

// Runs its argument with the GIL.
using WithGil = void (*)(absl::FunctionRef<void()>);

void AcquireGil(absl::FunctionRef<void()> body) {
  const nb::gil_scoped_acquire gil;
  body();
}

TuneOptions ReadTuneOptions(const nb::dict& fields, Converter& converter, WithGil with_gil) {
  TuneOptions options = {.bench = ReadOptions(nb::cast<nb::dict>(fields["bench"]), converter)};
  for (const nb::handle given : nb::cast<nb::list>(fields["parameters"])) {
    options.parameters.push_back({nb::cast<std::string>(given[0]),
                                  nb::cast<std::vector<std::string>>(given[1]),
                                  static_cast<TuneParameter::Kind>(nb::cast<int>(given[2]))});
  }
  ReadField(fields, "where", options.where);
  options.time = std::chrono::nanoseconds(nb::cast<int64_t>(fields["time"]));
  ReadField(fields, "max_candidates", options.max_candidates);
  ReadField(fields, "jobs", options.jobs);
  ReadField(fields, "store", options.store);
  // `fields` keeps it alive, so the options can be copied without the GIL.
  const nb::handle report = fields["on_progress"];
  if (report.is_none()) return options;
  options.on_progress = [report, with_gil](const TuneProgress& progress) {
    constexpr const char* kPhases[] = {"compiling", "measuring", "final"};
    const TuneCandidate best = progress.best.value_or(TuneCandidate());
    with_gil([&] {
      report(kPhases[static_cast<int>(progress.phase)], progress.tried, progress.total,
             progress.finalists, best.defines, best.median_ns);
    });
  };
  return options;
}

nb::dict TuningTexts(const TuneResult& result) {
  nb::dict texts;
  for (const char* format : {"table", "json", "csv", "html"}) {
    texts[format] = Text(FormatTuning(result, ParseResultFormat(format)));
  }
  return texts;
}

nb::dict TuneOnSession(Client& client, const nb::dict& workload, const nb::dict& fields) {
  Converter converter;
  const Workload job = ReadWorkload(workload, converter);
  const TuneOptions options = ReadTuneOptions(fields, converter, &Client::CallPython);
  return TuningTexts(client.Use([&](Session& session) { return Tune(session, job, options); }));
}

nb::dict TuneOnPool(const Pool& pool, const PoolRequest& request,
                    const std::filesystem::path& credentials, const nb::dict& workload,
                    const nb::dict& fields) {
  Converter converter;
  const Workload job = ReadWorkload(workload, converter);
  const TuneOptions options = ReadTuneOptions(fields, converter, &AcquireGil);
  // Python runs signal handlers only on its main thread, and the other threads must learn of it.
  std::optional<nb::python_error> raised;
  std::atomic<bool> is_interrupted = false;
  const auto interrupted = [&, caller = std::this_thread::get_id()] {
    if (is_interrupted || std::this_thread::get_id() != caller) return is_interrupted.load();
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) raised.emplace();
    return is_interrupted = raised.has_value();
  };
  const absl::StatusOr<TuneResult> result = [&] {
    const nb::gil_scoped_release released;
    return Catch([&] {
      return Tune(pool, job, options, request,
                  {.interrupted = interrupted, .credentials = credentials});
    });
  }();
  if (raised) throw *std::move(raised);
  return TuningTexts(ValueOrThrow(result));
}

nb::tuple RunSuiteFile(Client& client, const std::filesystem::path& file, const nb::dict& fields) {
  SuiteOptions options;
  ReadField(fields, "against", options.against);
  ReadField(fields, "baseline", options.baseline);
  ReadField(fields, "fail_if_slower", options.fail_if_slower);
  ReadField(fields, "only", options.only);
  if (const nb::handle report = fields["on_progress"]; !report.is_none()) {
    options.on_progress = [report](const SuiteProgress& progress) {
      Client::CallPython([&] { report(progress.done, progress.total, Text(progress.name)); });
    };
  }
  const SuiteResult result =
      client.Use([&](Session& session) { return RunSuite(session, ReadSuite(file), options); });
  nb::dict texts;
  for (const char* format : {"table", "json", "markdown", "junit", "html"}) {
    texts[format] = Text(FormatSuite(result, ParseSuiteFormat(format)));
  }
  nb::list records;
  for (const SuiteRow& row : result.rows) {
    records.append(row.record ? nb::object(Fields(*row.record)) : nb::none());
  }
  return nb::make_tuple(texts, records);
}

}  // namespace

void BindTune(nb::module_& module) {
  module.def("tune", &TuneOnSession);
  module.def("tune_on_pool",
             [](const std::string& name, const std::string& etcd,
                const std::filesystem::path& etcd_credentials, bool insecure,
                const std::filesystem::path& credentials, const PoolRequest& request,
                const nb::dict& workload, const nb::dict& fields) {
               return TuneOnPool(Pool(name, {etcd, etcd_credentials, insecure}), request,
                                 credentials, workload, fields);
             });
  module.def("run_suite", &RunSuiteFile);
  module.def("result_format_of", [](const std::filesystem::path& file) {
    const ResultFormat format = ResultFormatOf(file);
    return format == ResultFormat::kJson ? "json" : format == ResultFormat::kCsv ? "csv" : "html";
  });
  module.def("suite_format_of", [](const std::filesystem::path& file) {
    constexpr const char* kNames[] = {"table", "json", "markdown", "junit", "html"};
    return kNames[static_cast<int>(SuiteFormatOf(file))];
  });
  module.def("write_text", [](const std::filesystem::path& file, std::string_view text) {
    ThrowIfError(WriteFile(file, text));
  });
}

}  // namespace farcall::python
