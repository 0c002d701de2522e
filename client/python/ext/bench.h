// A benchmark's options and results, between Python and the library. Everything here needs the GIL.
#ifndef FARCALL_CLIENT_PYTHON_EXT_BENCH_H_
#define FARCALL_CLIENT_PYTHON_EXT_BENCH_H_

#include "client/python/ext/convert.h"
#include "farcall/results.h"

namespace farcall::python {

// `converter` keeps the memory of the expected tensors alive.
BenchOptions ReadOptions(const nb::dict& given, Converter& converter);

// The fields of the dataclasses of those names.
nb::dict Fields(const BenchResult& result);
nb::dict Fields(const CompareResult& result);
nb::dict Fields(const Record& record);

}  // namespace farcall::python

#endif  // FARCALL_CLIENT_PYTHON_EXT_BENCH_H_
