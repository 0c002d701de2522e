// farcall/profile.h, for farcall/_profile.py. A result crosses as its text in each format.
#include "farcall/profile.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "client/python/ext/bench.h"
#include "client/python/ext/bindings.h"
#include "client/python/ext/workload.h"
#include "common/posix/file.h"

namespace farcall::python {
namespace {

nb::tuple ProfileWorkload(Client& client, const nb::dict& workload,
                          const std::vector<nb::dict>& others, const nb::dict& fields) {
  Converter converter;
  const Workload job = ReadWorkload(workload, converter);
  ProfileOptions options = {
      .bench = ReadOptions(nb::cast<nb::dict>(fields["bench"]), converter),
      .duration = std::chrono::nanoseconds(nb::cast<int64_t>(fields["duration"])),
      .sampler = ParseProfileSampler(nb::cast<std::string>(fields["sampler"])),
      .roofs = ParseRoofs(nb::cast<std::string>(fields["roofs"]))};
  ReadField(fields, "keep", options.keep);
  const std::vector<Implementation> sides = ReadSides(others, converter);
  const std::vector<ProfileResult> results = client.Use([&](Session& session) {
    return sides.empty() ? Profile(session, job, options)
                         : ProfileBoth(session, job, sides[0], options);
  });
  nb::dict documents;
  for (const char* format : {"table", "json", "html", "pprof"}) {
    const std::string document = FormatProfiles(results, ParseProfileFormat(format));
    documents[format] = nb::bytes(document.data(), document.size());
  }
  nb::list records;
  for (const ProfileResult& result : results) records.append(Fields(result.record));
  return nb::make_tuple(documents, records);
}

}  // namespace

void BindProfile(nb::module_& module) {
  module.def("profile", &ProfileWorkload);
  module.def("write_bytes", [](const std::filesystem::path& file, const nb::bytes& bytes) {
    ThrowIfError(WriteFile(file, {bytes.c_str(), bytes.size()}));
  });
}

}  // namespace farcall::python
