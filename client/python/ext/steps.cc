#include "client/python/ext/steps.h"

#include <nanobind/stl/string.h>

#include "farcall/argument.h"

namespace farcall::python {

std::vector<RetValue> ReadConstants(nb::handle given, Converter& converter) {
  std::vector<RetValue> values;
  for (const nb::handle value : given) {
    values.push_back(nb::isinstance<Argument>(value)
                         ? nb::cast<const Argument&>(value).Local(values.size())
                         : converter.Convert(value));
  }
  return values;
}

std::vector<Step> ReadSteps(nb::handle given, Converter& converter) {
  std::vector<Step> steps;
  for (const nb::handle step : given) {
    if (nb::isinstance<nb::str>(step)) {
      steps.push_back(Step::Parse(nb::cast<std::string>(step)));
      continue;
    }
    const auto parts = nb::cast<nb::tuple>(step);
    steps.push_back({nb::cast<std::string>(parts[0]), ReadConstants(parts[1], converter),
                     nb::cast<std::string>(parts[2])});
  }
  return steps;
}

void ReadPreparation(const nb::dict& fields, Converter& converter, FunctionOptions& options) {
  options.setup = ReadSteps(fields["setup"], converter);
  options.teardown = ReadSteps(fields["teardown"], converter);
  options.inputs = nb::cast<std::string>(fields["inputs"]);
  options.arguments = ReadConstants(fields["call_args"], converter);
}

}  // namespace farcall::python
