// The .safetensors format: the length of a JSON header, the header, and the tensors' bytes. Failure
// is thrown as a farcall::Error. Any thread may call these functions.
#ifndef FARCALL_CLIENT_WORKLOAD_SAFETENSORS_H_
#define FARCALL_CLIENT_WORKLOAD_SAFETENSORS_H_

#include "client/workload/zip.h"
#include "farcall/argument.h"

namespace farcall::workload {

// In the order of their data. A tensor may borrow from `file`, and must not be written to.
NamedArrays ReadSafetensors(const SharedBytes& file);

void WriteSafetensors(const NamedArrays& arrays, OutputFile& file);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_SAFETENSORS_H_
