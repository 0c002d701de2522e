// The stored results of an earlier run of a suite. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_SUITE_BASELINE_H_
#define FARCALL_CLIENT_SUITE_BASELINE_H_

#include <map>
#include <string>

#include "farcall/suite.h"

namespace farcall::suite {

// It never changes, so any thread may call it.
class Baseline {
 public:
  explicit Baseline(const std::filesystem::path& file);

  bool Has(const std::string& name) const { return rows_.contains(name); }
  // Throws if it has that row from another kind of device.
  void RequireDevice(const std::string& name, const std::string& device) const;

  // Makes `record` a comparison, with the stored times of `row` as side A. It throws, and leaves
  // the record alone, if those are of other inputs or controls.
  void CompareWith(const SuiteRow& row, double margin, double confidence, Record& record) const;

 private:
  const std::string file_;
  std::map<std::string, SuiteRow> rows_;
};

}  // namespace farcall::suite

#endif  // FARCALL_CLIENT_SUITE_BASELINE_H_
