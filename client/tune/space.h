// The candidates of a tuning job: every combination of its parameters' values that meets its
// conditions. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_TUNE_SPACE_H_
#define FARCALL_CLIENT_TUNE_SPACE_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/tune/condition.h"
#include "client/workload/sweep.h"
#include "farcall/tune.h"

namespace farcall::tune {

// The number of a combination. The last parameter changes fastest.
using CandidateId = uint64_t;
using Defines = std::map<std::string, std::string>;

// It never changes, so any thread may call it. The workload must outlive it.
class Space {
 public:
  Space(const Workload& workload, const TuneOptions& options);

  // Those given, and then the workload's dims that have several values.
  const std::vector<TuneParameter>& parameters() const { return parameters_; }
  // Every id is less than this.
  uint64_t combinations() const { return combinations_; }
  // The ids that meet the conditions, in order, unless there are too many combinations to list.
  const std::optional<std::vector<CandidateId>>& listed() const { return listed_; }
  // How many meet the conditions, if that is known.
  std::optional<uint64_t> size() const;
  // The first that does, if that is known, and else the first combination.
  CandidateId first() const { return listed_ ? listed_->front() : 0; }

  // Whether the workload's grid, block or dims name the parameter.
  bool IsUsed(const std::string& name) const;
  bool Allows(CandidateId id) const;
  // The allowed candidates that differ in one parameter, with the nearest values first.
  std::vector<CandidateId> Neighbours(CandidateId id) const;

  Defines DefinesOf(CandidateId id) const;
  // Null if that is not a candidate of this space.
  std::optional<CandidateId> Find(const Defines& defines) const;
  // The workload, with the candidate's flags, dims and launch shape.
  Workload WorkloadOf(CandidateId id) const;
  // An expression in dimensions, with the candidate's value for each parameter that it names.
  std::string Substitute(const std::string& expression, CandidateId id) const;

 private:
  void Add(TuneParameter parameter);
  size_t IndexOf(CandidateId id, size_t parameter) const {
    return id / strides_[parameter] % parameters_[parameter].values.size();
  }
  const std::string& ValueOf(CandidateId id, size_t parameter) const {
    return parameters_[parameter].values[IndexOf(id, parameter)];
  }
  std::vector<Dim> DimsOf(CandidateId id) const;

  const Workload& workload_;
  const workload::OptionNames& names_;
  std::vector<TuneParameter> parameters_;
  size_t given_ = 0;  // How many of the parameters are not dims.
  std::vector<std::vector<Scalar>> scalars_;
  std::vector<uint64_t> strides_;
  uint64_t combinations_ = 1;
  std::vector<Condition> conditions_;
  bool conditions_use_dims_ = false;
  std::optional<std::vector<CandidateId>> listed_;
};

// "MR=4 NR=16", in the order of `parameters`.
std::string DefinesText(const std::vector<TuneParameter>& parameters, const Defines& defines);

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_SPACE_H_
