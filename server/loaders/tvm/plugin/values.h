// Converts values between Farcall and TVM. docs/tvm.md has the table.
#ifndef FARCALL_SERVER_LOADERS_TVM_PLUGIN_VALUES_H_
#define FARCALL_SERVER_LOADERS_TVM_PLUGIN_VALUES_H_

#include <string>
#include <vector>

#include "farcall/module.h"
#include "server/loaders/tvm/plugin/runtime.h"

namespace farcall::server::tvm {

// Each throws kBadArgument for containers that nest too deeply. What the other side has no type
// for crosses as an opaque object, and is itself again when it comes back.
Any ToTvm(ArgValue value, int depth = 0);
RetValue FromTvm(const TVMFFIAny& value, int depth = 0);

// The TVM object as it is, even if it could be converted.
ObjectRef OpaqueFromTvm(Any object);

// Converts the arguments and calls `function`.
Any CallTvm(const Any& function, PackedArgs args);

// A TVM module cannot list its functions, so it lists those of `likely_names` that it has.
Module ModuleFromTvm(Any module, std::vector<std::string> likely_names);

}  // namespace farcall::server::tvm

#endif  // FARCALL_SERVER_LOADERS_TVM_PLUGIN_VALUES_H_
