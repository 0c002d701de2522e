// Set-up calls and a function's own arguments, as farcall/_steps.py passes them. It needs the GIL.
#ifndef FARCALL_CLIENT_PYTHON_EXT_STEPS_H_
#define FARCALL_CLIENT_PYTHON_EXT_STEPS_H_

#include <vector>

#include "client/python/ext/convert.h"

namespace farcall::python {

// A sequence of values and of `Argument`s.
std::vector<RetValue> ReadConstants(nb::handle given, Converter& converter);

// A sequence of strings and of tuples (function, arguments, signature).
std::vector<Step> ReadSteps(nb::handle given, Converter& converter);

// Reads the keys "setup", "teardown", "inputs" and "call_args".
void ReadPreparation(const nb::dict& fields, Converter& converter, FunctionOptions& options);

}  // namespace farcall::python

#endif  // FARCALL_CLIENT_PYTHON_EXT_STEPS_H_
