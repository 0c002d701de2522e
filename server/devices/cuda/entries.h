// Reads what a module's code says of its kernels, for drivers before CUDA 12.4, which tell nothing.
#ifndef FARCALL_SERVER_DEVICES_CUDA_ENTRIES_H_
#define FARCALL_SERVER_DEVICES_CUDA_ENTRIES_H_

#include <map>

#include "server/devices/device.h"

namespace farcall::server::cuda {

// The names that may be kernels. Those in PTX come with their parameters.
using Entries = std::map<std::string, std::optional<std::vector<KernelParameter>>>;

// `code` is PTX or a cubin. It may be damaged.
Entries ReadEntries(std::string_view code);

}  // namespace farcall::server::cuda

#endif  // FARCALL_SERVER_DEVICES_CUDA_ENTRIES_H_
