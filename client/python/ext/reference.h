// A Python callable as a benchmark's reference.
#ifndef FARCALL_CLIENT_PYTHON_EXT_REFERENCE_H_
#define FARCALL_CLIENT_PYTHON_EXT_REFERENCE_H_

#include "client/python/ext/convert.h"

namespace farcall::python {

// It needs the GIL. Any thread may call the result without the GIL, while `converter` lives.
PackedFunc ReferenceOf(nb::handle callable, Converter& converter);

}  // namespace farcall::python

#endif  // FARCALL_CLIENT_PYTHON_EXT_REFERENCE_H_
