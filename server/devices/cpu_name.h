// Names the machine's processor, so that times from different kinds of machine are not mixed.
#ifndef FARCALL_SERVER_DEVICES_CPU_NAME_H_
#define FARCALL_SERVER_DEVICES_CPU_NAME_H_

#include <string>

namespace farcall::server {

// On x86 it is the maker's name for the model. Arm's kernel gives none, so there it is the chip and
// its cores, such as "rockchip rk3588 (4x Cortex-A55, 4x Cortex-A76)". Any thread may call it.
std::string CpuName();

}  // namespace farcall::server

#endif  // FARCALL_SERVER_DEVICES_CPU_NAME_H_
