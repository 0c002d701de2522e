#include "common/python/bridge.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_join.h"
#include "common/value/elements.h"
#include "common/value/status.h"

namespace farcall::bridge {
namespace {

// Deeper than the wire allows, so that its own error is the one that users see.
constexpr int kMostDepth = 64;

class Writer {
 public:
  explicit Writer(std::vector<Tensor>* shared) : shared_(shared) {}

  std::string Finish() && { return std::move(bytes_); }

  void Add(ArgValue value) {
    switch (value.type_code()) {
      case kFarcallNull:
        return Tag('N');
      case kFarcallBool:
        return Tag(value.As<bool>() ? 'T' : 'F');
      case kFarcallInt:
        return Tag('i', value.As<int64_t>());
      case kFarcallLargeInt:
        return Tag('u', value.As<uint64_t>());
      case kFarcallFloat:
        return Tag('f', value.As<double>());
      case kFarcallComplex:
        return Tag('c', value.As<Complex>().real, value.As<Complex>().imaginary);
      case kFarcallString:
      case kFarcallBytes:
        Tag(value.type_code() == kFarcallString ? 's' : 'b');
        return Text(value.As<std::string_view>());
      case kFarcallDataType:
        return Add(RetValue(ToString(value.As<DLDataType>())));
      case kFarcallDevice:
        return Add(RetValue(ToString(value.As<DLDevice>())));
      case kFarcallList:
        return AddList(value.As<List>());
      case kFarcallMap:
        return AddMap(value.As<Map>());
      case kFarcallTensor:
        return AddTensor(Contiguous(value.As<Tensor>()));
      default:
        throw Error(ErrorKind::kBadArgument,
                    Cat("a Python function cannot be given a value of type ", value.TypeName()));
    }
  }

 private:
  template <typename... Numbers>
  void Put(Numbers... numbers) {
    static_assert(((sizeof(Numbers) == 8) && ...));
    (bytes_.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  }

  template <typename... Numbers>
  void Tag(char letter, Numbers... numbers) {
    bytes_ += letter;
    Put(numbers...);
  }

  void Text(std::string_view text) {
    Put(uint64_t{text.size()});
    bytes_ += text;
  }

  void AddList(const List& list) {
    Tag(list.is_tuple() ? 't' : 'l', uint64_t{list.size()});
    for (const RetValue& item : list) Add(item);
  }

  void AddMap(const Map& map) {
    Tag('m', uint64_t{map.size()});
    for (size_t i = 0; i < map.size(); ++i) {
      Text(map.key(i));
      Add(map.value(i));
    }
  }

  void AddTensor(const Tensor& tensor) {
    Tag(shared_ != nullptr ? 'r' : 'a');
    Text(ToString(tensor.dtype()));
    Put(int64_t{tensor.ndim()});
    for (const int64_t size : tensor.shape()) Put(size);
    if (shared_ == nullptr) return Text({BytesOf(tensor).data(), BytesOf(tensor).size()});
    Put(static_cast<int64_t>(tensor.device().device_type), int64_t{tensor.device().device_id},
        uint64_t{reinterpret_cast<uintptr_t>(tensor.data())}, tensor.byte_size());
    shared_->push_back(tensor);
  }

  std::vector<Tensor>* const shared_;
  std::string bytes_;
};

// The user's code shares a process with the other end, and may have damaged it.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  RetValue Next(int depth) {
    if (depth > kMostDepth) {
      throw Error(ErrorKind::kBadArgument, "a Python function's result nests too deep");
    }
    const char letter = Take(1)[0];
    switch (letter) {
      case 'N':
        return {};
      case 'T':
      case 'F':
        return letter == 'T';
      case 'i':
        return Get<int64_t>();
      case 'u':
        return Get<uint64_t>();
      case 'f':
        return Get<double>();
      case 'c':
        return Complex{Get<double>(), Get<double>()};
      case 's':
        return Text();
      case 'b':
        return Bytes{Text()};
      case 'l':
        return List::Of(Items(depth + 1));
      case 't':
        return List::Tuple(Items(depth + 1));
      case 'm':
        return Entries(depth + 1);
      case 'a':
        return NextTensor();
      default:
        Damaged();
    }
  }

 private:
  [[noreturn]] static void Damaged() {
    throw Error(ErrorKind::kInternal, "what came back from Python is damaged");
  }

  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) Damaged();
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  template <typename Number>
  Number Get() {
    Number number = 0;
    std::memcpy(&number, Take(sizeof(number)).data(), sizeof(number));
    return number;
  }

  std::string_view Text() { return Take(Get<uint64_t>()); }

  std::vector<RetValue> Items(int depth) {
    std::vector<RetValue> items;
    for (auto left = Get<uint64_t>(); left != 0; --left) items.push_back(Next(depth));
    return items;
  }

  Map Entries(int depth) {
    std::map<std::string, RetValue> entries;
    for (auto left = Get<uint64_t>(); left != 0; --left) {
      const std::string key(Text());
      entries[key] = Next(depth);
    }
    return Map::Of(std::move(entries));
  }

  Tensor NextTensor() {
    const std::string_view name = Text();
    const std::optional<DLDataType> dtype = ParseDataType(name);
    if (!dtype) {
      throw Error(ErrorKind::kBadArgument,
                  Cat("a Python function gave an array of ", name, ", which no tensor can hold"));
    }
    Shape shape;
    for (auto left = Get<uint64_t>(); left != 0; --left) shape.push_back(Get<int64_t>());
    const std::string_view data = Text();
    if (data.size() != internal::CheckedByteSize(shape, *dtype)) Damaged();
    Tensor tensor = Tensor::Empty(shape, *dtype);
    std::ranges::copy(data, BytesOf(tensor).begin());
    return tensor;
  }

  std::string_view rest_;
};

// Gives the value in what bridge.py's `attempt` made, or throws its error.
RetValue Outcome(std::string_view bytes) {
  const auto outcome = Decode(bytes).As<List>();
  if (!outcome[0].is_null()) ThrowExplained(outcome);
  return outcome[1];
}

}  // namespace

const char* Source() {
  return
#include "bridge_source.inc"
      ;
}

std::string Encode(ArgValue value, std::vector<Tensor>* shared) {
  Writer writer(shared);
  writer.Add(value);
  return std::move(writer).Finish();
}

RetValue Decode(std::string_view bytes) { return Reader(bytes).Next(0); }

void ThrowExplained(ArgValue explanation) {
  const auto outcome = explanation.As<List>();
  auto kind = ErrorKind::kRaised;
  for (int code = kFarcallOk + 1; code <= kFarcallInternal; ++code) {
    if (NameOf(static_cast<ErrorKind>(code)) == outcome[0].As<std::string_view>()) {
      kind = static_cast<ErrorKind>(code);
    }
  }
  throw Error(kind, outcome[1].As<std::string>());
}

PackedFunc ReferenceFunction(std::string_view description,
                             std::function<std::string(const std::string&)> call) {
  const auto about = Outcome(description).As<List>();
  const auto add_parameter = [](std::string* out, const std::string& name) {
    *out += name.empty() ? "any" : Cat(name, ": any");
  };
  const std::string parameters =
      absl::StrJoin(about[1].As<std::vector<std::string>>(), ", ", add_parameter);
  const auto body = [call = std::move(call)](PackedArgs args) {
    std::vector<RetValue> items;
    for (size_t i = 0; i < args.size(); ++i) items.emplace_back(args[i]);
    const List arguments = List::Tuple(std::move(items));
    const auto done = Outcome(call(Encode(arguments))).As<List>();
    std::vector<Tensor> tensors;
    Encode(arguments, &tensors);  // Lists them in the order that Python met them in.
    const auto contents = done[1].As<List>();
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (contents[i].is_null()) continue;
      std::ranges::copy(contents[i].As<std::string_view>().substr(0, tensors[i].byte_size()),
                        BytesOf(tensors[i]).begin());
    }
    return RetValue(done[0]);
  };
  return PackedFunc::FromPacked(body, Cat(about[0].As<std::string>(), "(", parameters, ")"));
}

}  // namespace farcall::bridge
