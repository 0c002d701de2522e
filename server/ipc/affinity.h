// How a worker has the gateway decide on its calls of sched_setaffinity.
//
// A seccomp filter cannot tell the id of one of the worker's own threads from that of another
// process. So the worker's filter passes such calls to a listener, and the worker sends that
// listener to the gateway, over the socket below. It closes both before it runs anyone's code.
#ifndef FARCALL_SERVER_IPC_AFFINITY_H_
#define FARCALL_SERVER_IPC_AFFINITY_H_

namespace farcall::ipc {

// One of the descriptors that a worker starts with, after those of channel.h.
inline constexpr int kAffinityFd = 6;

}  // namespace farcall::ipc

#endif  // FARCALL_SERVER_IPC_AFFINITY_H_
