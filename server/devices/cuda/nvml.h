// A GPU's clocks and temperature, from NVIDIA's management library.
#ifndef FARCALL_SERVER_DEVICES_CUDA_NVML_H_
#define FARCALL_SERVER_DEVICES_CUDA_NVML_H_

#include "server/devices/device.h"

namespace farcall::server::cuda {

// Empty where there is no NVML, as on older Jetsons.
Sensors ReadNvml(const char* pci_bus_id);

}  // namespace farcall::server::cuda

#endif  // FARCALL_SERVER_DEVICES_CUDA_NVML_H_
