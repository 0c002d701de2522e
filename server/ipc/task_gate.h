// The word of shared memory that makes a task run at most once.
//
// The gateway sends tasks in batches, so the worker may be many tasks ahead of the answers that the
// gateway has read. The worker therefore passes this gate before it begins each task, and the
// gateway closes the gate before it kills a worker. Both steps are one atomic exchange, so the
// gateway knows exactly which tasks had begun. It sends only the others to the next worker.
#ifndef FARCALL_SERVER_IPC_TASK_GATE_H_
#define FARCALL_SERVER_IPC_TASK_GATE_H_

#include <atomic>
#include <cstdint>

namespace farcall::ipc {

class TaskGate {
 public:
  // The gateway calls this before it starts the worker.
  void Open() { word_ = kOpen; }

  // The worker calls this with the number of tasks that it has begun so far. If it returns false,
  // the worker must begin no more.
  bool Pass(uint64_t begun) { return Replace(begun, kOpen + begun + 1); }

  // How many tasks have begun. If the gate is closed, or a function has written over it, the result
  // is far larger than any real count.
  uint64_t begun() const { return word_ - kOpen; }

  // Closes the gate, unless the count is no longer `begun`. Returns whether it did.
  bool CloseAt(uint64_t begun) { return Replace(begun, 0); }

 private:
  // The count starts here, so that stray bytes do not pass for one.
  static constexpr uint64_t kOpen = 0x6a09e667f3bcc908;

  bool Replace(uint64_t begun, uint64_t word) {
    uint64_t expected = kOpen + begun;
    return word_.compare_exchange_strong(expected, word);
  }

  std::atomic<uint64_t> word_;
};

}  // namespace farcall::ipc

#endif  // FARCALL_SERVER_IPC_TASK_GATE_H_
