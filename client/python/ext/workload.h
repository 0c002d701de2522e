// Reads the structs that Python passes as dicts. Everything here needs the GIL.
#ifndef FARCALL_CLIENT_PYTHON_EXT_WORKLOAD_H_
#define FARCALL_CLIENT_PYTHON_EXT_WORKLOAD_H_

#include "client/python/ext/convert.h"
#include "common/value/status.h"
#include "farcall/workload.h"

namespace farcall::python {

template <typename T>
void ReadField(const nb::dict& fields, const char* name, T& field) {
  const nb::object value = fields[name];
  if (nb::try_cast(value, field)) return;
  throw Error(ErrorKind::kBadArgument, Cat(name, " cannot be ", nb::repr(value).c_str()));
}

// `converter` keeps the memory of its tensors alive.
Workload ReadWorkload(const nb::dict& fields, Converter& converter);
// The other sides of a comparison.
std::vector<Implementation> ReadSides(const std::vector<nb::dict>& others, Converter& converter);

}  // namespace farcall::python

#endif  // FARCALL_CLIENT_PYTHON_EXT_WORKLOAD_H_
