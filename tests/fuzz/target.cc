#include "tests/fuzz/target.h"

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <memory>

#include <google/protobuf/text_format.h>

namespace farcall::fuzz {

std::vector<Target> AllTargets() {
  return {ArchiveTarget(), ArgumentTarget(), LaneTarget(),      NpyTarget(),
          OnnxTarget(),    SessionTarget(),  SignatureTarget(), WorkerTarget()};
}

void Demand(bool holds, std::string_view rule) {
  if (holds) return;
  std::cerr << "a rule is broken: " << rule << "\n";
  std::abort();
}

Frames Frames::Split(std::string_view input) {
  Frames frames;
  while (input.size() >= 2) {
    const size_t size = static_cast<uint8_t>(input[0]) | static_cast<uint8_t>(input[1]) << 8;
    if (size > input.size() - 2) break;
    frames.whole.emplace_back(input.substr(2, size));
    input.remove_prefix(2 + size);
  }
  frames.rest = input;
  return frames;
}

Frames Frames::OfText(const google::protobuf::Message& type, std::span<const std::string> texts) {
  Frames frames;
  const std::unique_ptr<google::protobuf::Message> message(type.New());
  for (const std::string& text : texts) {
    Demand(google::protobuf::TextFormat::ParseFromString(text, message.get()), text);
    frames.whole.push_back(message->SerializeAsString());
  }
  return frames;
}

std::string Frames::Join() const {
  std::string input;
  for (const std::string& frame : whole) {
    input += {static_cast<char>(frame.size()), static_cast<char>(frame.size() >> 8)};
    input += frame;
  }
  return input + rest;
}

}  // namespace farcall::fuzz
