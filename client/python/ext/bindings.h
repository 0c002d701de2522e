// The parts of the extension module. farcall/_core.pyi lists what they define.
#ifndef FARCALL_CLIENT_PYTHON_EXT_BINDINGS_H_
#define FARCALL_CLIENT_PYTHON_EXT_BINDINGS_H_

#include <nanobind/nanobind.h>

namespace farcall::python {

void BindSession(nanobind::module_& module);
void BindBench(nanobind::module_& module);
void BindProgram(nanobind::module_& module);
void BindResults(nanobind::module_& module);
void BindWorkload(nanobind::module_& module);
void BindPool(nanobind::module_& module);
void BindProfile(nanobind::module_& module);
void BindTune(nanobind::module_& module);

}  // namespace farcall::python

#endif  // FARCALL_CLIENT_PYTHON_EXT_BINDINGS_H_
