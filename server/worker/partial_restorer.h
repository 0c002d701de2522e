// Restores a large tensor on the host, by copying only the parts that calls change.
#ifndef FARCALL_SERVER_WORKER_PARTIAL_RESTORER_H_
#define FARCALL_SERVER_WORKER_PARTIAL_RESTORER_H_

#include <cstddef>
#include <span>
#include <vector>

namespace farcall::server {

// Copying a whole tensor empties the caches, which can cost a short function far more than its own
// work does. Every call has the same inputs, so it most likely changes the same parts. This class
// learns them from the first calls, and looks for others after each batch. If it finds any, or if
// the parts are many, it copies the whole tensor from then on.
//
// A Restorer owns it. Only the worker's main thread may call it.
class PartialRestorer {
 public:
  // The two hold the same bytes now, and must outlive it.
  PartialRestorer(std::span<char> tensor, std::span<const char> first_contents);

  // Call it once before each call.
  void Restore();
  // These are as in Restorer.
  void Invalidate() { is_invalid_ = true; }
  bool ConfirmBatch();

 private:
  // Compares the whole tensor, and notes the parts that differ. Returns whether any is new.
  bool FindParts();

  std::span<char> tensor_;
  std::span<const char> first_contents_;
  std::vector<size_t> parts_;  // Where each begins, in rising order.
  int searches_ = 0;
  bool copies_all_;
  bool is_invalid_ = false;
  bool has_unseen_call_ = false;  // A call has run since the last search.
  bool has_guessed_ = false;      // In this batch, a restoring followed such a call.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_PARTIAL_RESTORER_H_
