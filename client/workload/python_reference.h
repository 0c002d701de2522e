// References that run on this machine. Failure is thrown as a farcall::Error.
#ifndef FARCALL_CLIENT_WORKLOAD_PYTHON_REFERENCE_H_
#define FARCALL_CLIENT_WORKLOAD_PYTHON_REFERENCE_H_

#include "farcall/workload.h"

namespace farcall::workload {

// The workload's reference as a function of this process, or empty if it runs on the device.
// `reference` is complete.
//
// For a .py file, this starts $FARCALL_PYTHON or else python3, and waits until that has loaded it.
// The process ends with the function. Any thread may call the function, and calls take turns.
PackedFunc LocalReferenceOf(const Session& session, const Workload& job,
                            const Implementation& reference);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_PYTHON_REFERENCE_H_
