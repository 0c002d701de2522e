// farcall/program.h for farcall/_program.py.
#include "farcall/program.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "client/python/ext/bench.h"
#include "client/python/ext/bindings.h"
#include "client/python/ext/client.h"

namespace farcall::python {
namespace {

// An argument is encoded as Python encodes a file's name.
std::vector<std::string> EncodedWords(const nb::dict& fields, const char* name) {
  const auto words = nb::cast<std::vector<std::filesystem::path>>(fields[name]);
  return {words.begin(), words.end()};
}

Program ReadProgram(const nb::dict& fields) {
  using Paths = std::vector<std::filesystem::path>;
  Program program = {
      .file = nb::cast<std::filesystem::path>(fields["program"]),
      .arguments = EncodedWords(fields, "args"),
      .build = {nb::cast<Paths>(fields["sources"]), EncodedWords(fields, "cflags"),
                EncodedWords(fields, "cc"), nb::cast<std::filesystem::path>(fields["sysroot"])},
      .send = nb::cast<Paths>(fields["send"]),
      .fetch = nb::cast<Paths>(fields["fetch"]),
      .wrapper = EncodedWords(fields, "wrap"),
      .timeout = std::chrono::nanoseconds(nb::cast<int64_t>(fields["timeout"])),
      .alone = nb::cast<bool>(fields["alone"])};
  const std::vector<std::string> names = EncodedWords(fields, "names");
  const std::vector<std::string> values = EncodedWords(fields, "values");
  for (size_t i = 0; i < names.size(); ++i) program.environment[names[i]] = values.at(i);
  return program;
}

nb::tuple RunWholeProgram(Client& client, const nb::dict& fields, int input, int output,
                          int errors) {
  const Program program = ReadProgram(fields);
  // No one exchange is long enough for the session to ask whether Ctrl-C has been pressed.
  const auto check_signals = [] {
    Client::CallPython([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
    return 0;
  };
  const ProgramResult result = client.Use([&](Session& session) {
    return RunProgram(session, program, {input, output, errors, nullptr, check_signals});
  });
  return nb::make_tuple(result.exit_status, result.signal, Text(result.backtrace));
}

nb::list TimeWholePrograms(Client& client, const std::vector<nb::dict>& each,
                           const nb::dict& given) {
  std::vector<Program> programs;
  std::ranges::transform(each, std::back_inserter(programs), ReadProgram);
  Converter converter;
  const BenchOptions options = ReadOptions(given, converter);
  const std::vector<Record> records = client.Use([&](Session& session) {
    return programs.size() == 1 ? std::vector{BenchProgram(session, programs[0], options)}
                                : ComparePrograms(session, programs, options);
  });
  nb::list fields;
  for (const Record& record : records) fields.append(Fields(record));
  return fields;
}

}  // namespace

void BindProgram(nb::module_& module) {
  module.def("run_program", &RunWholeProgram);
  module.def("time_programs", &TimeWholePrograms);
}

}  // namespace farcall::python
