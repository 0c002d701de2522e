// fuzzer --target=NAME [--seeds=FOLDER] [libFuzzer's arguments]
//
// It writes the target's seeds into FOLDER first. Frames of protobuf are mostly mutated a field at
// a time, because few changes to their bytes leave a message that parses.
#include <algorithm>
#include <cstring>
#include <memory>
#include <random>

#include "common/posix/file.h"
#include "tests/fuzz/target.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace farcall::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

Target chosen = {};

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t Below(size_t count) { return random_() % count; }

  void Mutate(Frames& frames) {
    std::vector<std::string>& all = frames.whole;
    if (all.empty() || Below(20) == 0) all.emplace(all.begin() + Below(all.size() + 1));
    const auto frame = all.begin() + Below(all.size());
    const std::unique_ptr<Message> message(chosen.frame->New());
    if (!message->ParseFromString(*frame) || Below(20) == 0) {
      all.erase(frame);
    } else if (Below(20) == 0) {
      all.insert(all.begin() + Below(all.size()), std::string(*frame));
    } else {
      Mutate(*message);
      *frame = message->SerializeAsString();
    }
  }

 private:
  // Mostly goes down into a field that is set.
  void Mutate(Message& message) {
    const google::protobuf::Reflection& fields = *message.GetReflection();
    const google::protobuf::Descriptor& type = *message.GetDescriptor();
    if (type.field_count() == 0) return;
    std::vector<const FieldDescriptor*> set;
    fields.ListFields(message, &set);
    const FieldDescriptor* field = set.empty() || Below(5) == 0
                                       ? type.field(static_cast<int>(Below(type.field_count())))
                                       : set[Below(set.size())];
    if (Below(30) == 0) return fields.ClearField(&message, field);
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) return SetScalar(message, field);
    if (!field->is_repeated()) return Mutate(*fields.MutableMessage(&message, field));
    const int size = fields.FieldSize(message, field);
    const int index = static_cast<int>(Below(std::max(size, 1)));
    if (size > 0 && Below(6) != 0) {
      return Mutate(*fields.MutableRepeatedMessage(&message, field, index));
    }
    Message& added = *fields.AddMessage(&message, field);
    if (size > 0) added.CopyFrom(fields.GetRepeatedMessage(message, field, index));
    // An operation runs only if its id is above the last.
    if (const FieldDescriptor* id = added.GetDescriptor()->FindFieldByName("id")) {
      added.GetReflection()->SetUInt64(&added, id, 10 + size);
    }
    Mutate(added);
  }

  // Goes through the wire format, which spares a case for each type of number.
  void SetScalar(Message& message, const FieldDescriptor* field) {
    google::protobuf::UnknownFieldSet encoded;
    const google::protobuf::Reflection& fields = *message.GetReflection();
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      std::string text = field->is_repeated() ? "" : fields.GetString(message, field);
      const size_t size = text.size();
      text.resize(size + 32);
      text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
      encoded.AddLengthDelimited(field->number(), text);
    } else if (field->type() == FieldDescriptor::TYPE_DOUBLE ||
               field->type() == FieldDescriptor::TYPE_FIXED64) {
      encoded.AddFixed64(field->number(), Number() << 52);
    } else {
      encoded.AddVarint(field->number(), Number());
    }
    std::string bytes;
    encoded.SerializeToString(&bytes);
    message.MergeFromString(bytes);
  }

  // Small, as handles are, or beside a power of two.
  uint64_t Number() {
    if (Below(2) == 0) return Below(12);
    const uint64_t edge = (uint64_t{1} << Below(64)) + Below(3) - 1;
    return Below(4) == 0 ? -edge : edge;
  }

  std::mt19937 random_;
};

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::vector<std::string> words(*argv, *argv + *argc);
  for (const Target& target : AllTargets()) {
    if (std::ranges::count(words, Cat("--target=", target.name)) != 0) chosen = target;
  }
  Demand(chosen.run != nullptr, "--target=NAME names a target");
  for (const std::string& word : words) {
    if (!word.starts_with("--seeds=")) continue;
    const std::filesystem::path folder = word.substr(word.find('=') + 1);
    ThrowIfError(MakeFolders(folder));
    int number = 0;
    for (const std::string& seed : chosen.seeds()) {
      ThrowIfError(WriteFile(folder / Cat("seed-", ++number), seed));
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen.run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Mutator mutator(seed);
  if (chosen.frame == nullptr || mutator.Below(8) == 0)
    return LLVMFuzzerMutate(data, size, max_size);
  const google::protobuf::LogSilencer about_text_that_is_not_utf8;
  Frames frames = Frames::Split({reinterpret_cast<const char*>(data), size});
  mutator.Mutate(frames);
  return frames.Join().copy(reinterpret_cast<char*>(data), max_size);
}

}  // namespace farcall::fuzz
