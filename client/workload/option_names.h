// What messages call the options of a workload: a program's fields, or the command line's flags.
#ifndef FARCALL_CLIENT_WORKLOAD_OPTION_NAMES_H_
#define FARCALL_CLIENT_WORKLOAD_OPTION_NAMES_H_

#include "farcall/workload.h"

namespace farcall::workload {

struct OptionNames {
  const char* argument;
  const char* build;
  const char* dim;
  const char* input_specs;
  const char* output;
  const char* output_specs;
  const char* reference_function;
  const char* signature;
  const char* setup;
  const char* inputs;
  const char* own_arguments;
};

inline const OptionNames& NamesFor(const RunOptions& run) {
  static constexpr OptionNames kFields = {"argument",
                                          "further sources and flags",
                                          "dims",
                                          "input_specs",
                                          "outputs",
                                          "output_specs",
                                          "the reference's function",
                                          "a signature",
                                          "a set-up call",
                                          "inputs",
                                          "a function's own arguments"};
  static constexpr OptionNames kFlags = {"ARG",
                                         "--source and --cflags",
                                         "--dim",
                                         "--input-specs",
                                         "--output",
                                         "--output-specs",
                                         "--reference-function",
                                         "--signature",
                                         "--setup",
                                         "--inputs",
                                         "--args"};
  return run.name_flags ? kFlags : kFields;
}

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_OPTION_NAMES_H_
