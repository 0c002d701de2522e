// A condition on a candidate's values, such as "MR * NR <= 64 && LOOP != 'ijk'". docs/tuning.md has
// the grammar. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_TUNE_CONDITION_H_
#define FARCALL_CLIENT_TUNE_CONDITION_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace farcall::tune {

// A parameter's value, as a condition sees it.
using Scalar = std::variant<int64_t, std::string>;

// A whole number if `text` spells one, and else the text.
Scalar ScalarOf(const std::string& text);

// It never changes, so any thread may call it.
class Condition {
 public:
  using Values = std::span<const Scalar* const>;

  // `names` are those that the text may use.
  Condition(std::string text, const std::vector<std::string>& names);

  // `values` has one for each of the names.
  bool Holds(Values values) const;

 private:
  std::string text_;
  std::function<Scalar(Values)> evaluate_;
};

}  // namespace farcall::tune

#endif  // FARCALL_CLIENT_TUNE_CONDITION_H_
