// What `./dev fuzz` feeds: each of the decoders that read what a client, worker or user wrote.
#ifndef FARCALL_TESTS_FUZZ_TARGET_H_
#define FARCALL_TESTS_FUZZ_TARGET_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <google/protobuf/message.h>

namespace farcall::fuzz {

struct Target {
  const char* name;
  // Aborts if a rule is broken. Returns whether the input was accepted whole, as each seed is.
  bool (*run)(std::string_view input);
  std::vector<std::string> (*seeds)();
  // If it is set, the input is frames, and each should be a message of this type.
  const google::protobuf::Message* frame = nullptr;
};

Target ArchiveTarget();
Target ArgumentTarget();
Target LaneTarget();
Target NpyTarget();
Target OnnxTarget();
Target SessionTarget();
Target SignatureTarget();
Target WorkerTarget();
std::vector<Target> AllTargets();

// Aborts unless the rule holds.
void Demand(bool holds, std::string_view rule);

// A frame is two bytes of length, and then that many. What follows the last whole one is `rest`.
struct Frames {
  static Frames Split(std::string_view input);
  // From messages of `type`, in protobuf's text format.
  static Frames OfText(const google::protobuf::Message& type, std::span<const std::string> texts);
  std::string Join() const;

  std::vector<std::string> whole;
  std::string rest;
};

}  // namespace farcall::fuzz

#endif  // FARCALL_TESTS_FUZZ_TARGET_H_
