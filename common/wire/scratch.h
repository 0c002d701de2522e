// A protobuf message whose parts cost no malloc each, for the messages that every call passes
// through.
#ifndef FARCALL_COMMON_WIRE_SCRATCH_H_
#define FARCALL_COMMON_WIRE_SCRATCH_H_

#include <cstddef>

#include <google/protobuf/arena.h>

namespace farcall::wire {

// Whoever makes it owns it, and it is not thread-safe. Moving the message, or a part of it, to an
// ordinary one makes a copy.
template <typename Message>
class Scratch {
 public:
  Message& operator*() const { return *message_; }
  Message* operator->() const { return message_; }

  // Gives an empty message in place of the old. Clear() would keep the old one's memory.
  Message& Renew() {
    arena_.Reset();
    return *(message_ = Make());
  }

 private:
  Message* Make() { return Message::default_instance().New(&arena_); }

  static google::protobuf::ArenaOptions Options(char* first, size_t size) {
    google::protobuf::ArenaOptions options;
    options.initial_block = first;
    options.initial_block_size = size;
    options.start_block_size = options.max_block_size = 32 << 10;
    return options;
  }

  alignas(std::max_align_t) char first_block_[2048];  // Holds a small call.
  google::protobuf::Arena arena_{Options(first_block_, sizeof(first_block_))};
  Message* message_ = Make();
};

}  // namespace farcall::wire

#endif  // FARCALL_COMMON_WIRE_SCRATCH_H_
