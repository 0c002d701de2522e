#include "server/loaders/onnx/plugin/values.h"

#include <cstring>

#include "absl/strings/numbers.h"
#include "common/onnx/fields.h"
#include "common/value/elements.h"
#include "common/value/strings.h"

namespace farcall::server::onnx {
namespace {

const Element& kStringElement = kElements[7];
const Element& kInt64Element = kElements[6];

void Pass(Status status) {
  Ort().Check(status, ErrorKind::kUnsupported, "take or return the value");
}

// `make` takes where to put the value.
template <typename Make>
Owned NewValue(Make make) {
  Handle made = nullptr;
  Pass(make(&made));
  return {made, Ort().ReleaseValue};
}

void* DataOf(Handle tensor) {
  void* data = nullptr;
  Pass(Ort().GetTensorMutableData(tensor, &data));
  return data;
}

Owned NewTensor(const Shape& shape, const Element& element) {
  return NewValue([&](Handle* made) {
    return Ort().CreateTensorAsOrtValue(Ort().allocator, shape.data(), shape.size(),
                                        element.runtime_code, made);
  });
}

Owned NewStrings(const Strings& strings) {
  Owned tensor = NewTensor(strings.shape, kStringElement);
  for (size_t i = 0; i < strings.items.size(); ++i) {
    char* bytes = nullptr;
    Pass(Ort().GetResizedStringTensorElementBuffer(tensor.get(), i, strings.items[i].size(),
                                                   &bytes));
    std::ranges::copy(strings.items[i], bytes);
  }
  return tensor;
}

Owned NewContainer(ValueKind kind, const std::vector<Owned>& parts) {
  std::vector<Handle> handles;
  handles.reserve(parts.size());
  for (const Owned& part : parts) handles.push_back(part.get());
  return NewValue(
      [&](Handle* made) { return Ort().CreateValue(handles.data(), handles.size(), kind, made); });
}

// The C API cannot make one, so this runs a model whose one operator does.
Owned NewEmptySequence(const Element& element) {
  using farcall::onnx::BytesField, farcall::onnx::IntegerField;
  namespace file = farcall::onnx;
  constexpr int kIntAttribute = 2;
  const char* const name = "empty";
  const std::string dtype = BytesField(file::AttributeField::kName, "dtype") +
                            IntegerField(file::AttributeField::kType, kIntAttribute) +
                            IntegerField(file::AttributeField::kInt, element.code);
  const std::string node = BytesField(file::NodeField::kType, "SequenceEmpty") +
                           BytesField(file::NodeField::kAttributes, dtype) +
                           BytesField(file::NodeField::kOutputs, name);
  const std::string graph =
      BytesField(file::GraphField::kNodes, node) + BytesField(file::GraphField::kName, name) +
      BytesField(file::GraphField::kOutputs, BytesField(file::ValueField::kName, name));
  const std::string model =
      IntegerField(file::ModelField::kIrVersion, 6) + BytesField(file::ModelField::kGraph, graph) +
      BytesField(file::ModelField::kOpsets, IntegerField(file::OpsetField::kVersion, 11));
  Handle made = nullptr;
  Pass(Ort().CreateSessionOptions(&made));
  const Owned options(made, Ort().ReleaseSessionOptions);
  Pass(Ort().SetIntraOpNumThreads(options.get(), 1));
  Pass(Ort().CreateSessionFromArray(Ort().environment, model.data(), model.size(), options.get(),
                                    &made));
  const Owned session(made, Ort().ReleaseSession);
  return NewValue([&](Handle* out) {
    return Ort().Run(session.get(), nullptr, nullptr, nullptr, 0, &name, 1, out);
  });
}

// Converts one argument. Its messages begin with what the argument is.
class FeedConverter {
 public:
  explicit FeedConverter(const Feed& feed) : feed_(feed) {}

  Owned Convert(const ValueType& type, ArgValue value) const {
    switch (type.kind) {
      case ValueType::Kind::kTensor:
        return *type.element == kStringElement ? ConvertStrings(value)
                                               : ConvertTensor(*type.element, value);
      case ValueType::Kind::kSequence:
        return ConvertSequence(type.inner[0], value);
      case ValueType::Kind::kMap:
        return ConvertMap(type, value);
      case ValueType::Kind::kOptional:
        return value.is_null() ? Owned(nullptr, Ort().ReleaseValue) : Convert(type.inner[0], value);
      default:
        throw Error(ErrorKind::kUnsupported,
                    Cat(feed_.description, " is of a type that Farcall cannot pass"));
    }
  }

 private:
  Error Needs(std::string_view wanted, ArgValue value) const {
    return Error(ErrorKind::kBadArgument,
                 Cat(feed_.description, " needs ", wanted, " where it has ", value.TypeName()));
  }

  Owned ConvertStrings(ArgValue value) const {
    std::optional<Strings> strings = Strings::Of(value);
    if (!strings) throw Needs("strings", value);
    if (!feed_.string_shape.empty()) strings->shape = feed_.string_shape;
    return NewStrings(*strings);
  }

  Owned ConvertTensor(const Element& element, ArgValue value) const {
    const Tensor tensor = value.IsObjectRef<Tensor>() ? value.As<Tensor>() : Tensor();
    if (!tensor.defined() || !tensor.has_dtype(*ParseDataType(element.dtype)) ||
        !tensor.is_on(kCpu) || !tensor.is_contiguous()) {
      throw Needs(Cat("a row-major tensor of ", element.dtype, " on the CPU"), value);
    }
    if (element.packed_bits != 0) return Pack(element, tensor);
    return NewValue([&](Handle* made) {
      return Ort().CreateTensorWithDataAsOrtValue(Ort().host_memory, tensor.data(),
                                                  tensor.byte_size(), tensor.dl().shape,
                                                  tensor.ndim(), element.runtime_code, made);
    });
  }

  // The first element of a byte is in its lowest bits. An element's other bits are dropped.
  static Owned Pack(const Element& element, const Tensor& tensor) {
    Owned packed = NewTensor(tensor.shape(), element);
    auto* const bytes = static_cast<uint8_t*>(DataOf(packed.get()));
    size_t bit = 0;
    for (const char number : BytesOf(tensor)) {
      if (bit % 8 == 0) bytes[bit / 8] = 0;
      bytes[bit / 8] |= (number & ((1 << element.packed_bits) - 1)) << bit % 8;
      bit += element.packed_bits;
    }
    return packed;
  }

  Owned ConvertSequence(const ValueType& item_type, ArgValue value) const {
    if (!value.IsObjectRef<List>()) throw Needs("a list", value);
    std::vector<Owned> items;
    for (const RetValue& item : value.As<List>()) {
      if (items.emplace_back(Convert(item_type, item)) == nullptr) throw Needs("a value", item);
    }
    if (items.empty() && item_type.kind == ValueType::Kind::kTensor)
      return NewEmptySequence(*item_type.element);
    return NewContainer(kSequenceValue, items);
  }

  // A map is a vector of keys and a vector of values.
  Owned ConvertMap(const ValueType& type, ArgValue value) const {
    if (!value.IsObjectRef<Map>() || type.inner[0].kind != ValueType::Kind::kTensor)
      throw Needs("a map", value);
    const auto map = value.As<Map>();
    std::vector<RetValue> keys;
    std::vector<RetValue> values;
    for (size_t i = 0; i < map.size(); ++i) {
      int64_t number = 0;
      const bool is_number =
          *type.element != kStringElement && absl::SimpleAtoi(Cat(map.key(i)), &number);
      keys.push_back(is_number ? RetValue(number) : RetValue(map.key(i)));
      values.push_back(map.value(i));
    }
    std::vector<Owned> parts;
    parts.push_back(NewVector(*type.element, keys));
    parts.push_back(NewVector(*type.inner[0].element, values));
    return NewContainer(kMapValue, parts);
  }

  Owned NewVector(const Element& element, const std::vector<RetValue>& items) const {
    if (element == kStringElement) return ConvertStrings(RetValue(List::Of(items)));
    const DLDataType dtype = *ParseDataType(element.dtype);
    if (element != kInt64Element && dtype.code != kDLFloat)
      throw Needs("another type of map", feed_.value);
    Owned vector = NewTensor({std::ssize(items)}, element);
    void* const data = DataOf(vector.get());
    int64_t index = 0;
    for (const RetValue& item : items) {
      if (element == kInt64Element && item.TryAsInt()) {
        static_cast<int64_t*>(data)[index++] = *item.TryAsInt();
      } else if (element != kInt64Element && (item.TryAsFloat() || item.TryAsInt())) {
        WriteScalar(dtype, data, index++, item.As<double>());
      } else {
        throw Needs(element.dtype, item);
      }
    }
    return vector;
  }

  const Feed& feed_;
};

// A tensor of the runtime's, which it borrows.
class RuntimeTensor {
 public:
  explicit RuntimeTensor(Handle value) : value_(value) {
    Handle made = nullptr;
    Pass(Ort().GetTensorTypeAndShape(value, &made));
    const Owned layout(made, Ort().ReleaseTensorTypeAndShapeInfo);
    int code = 0;
    size_t rank = 0;
    Pass(Ort().GetTensorElementType(made, &code));
    Pass(Ort().GetDimensionsCount(made, &rank));
    shape_.resize(rank);
    Pass(Ort().GetDimensions(made, shape_.data(), rank));
    element_ = FindElement(code, &Element::runtime_code);
    if (element_ == nullptr) {
      throw Error(ErrorKind::kUnsupported,
                  Cat("Farcall cannot return ONNX Runtime's element type ", code));
    }
  }

  RetValue Copy() const {
    if (*element_ == kStringElement) return CopyStrings().ToValue();
    const Tensor tensor = Tensor::Empty(shape_, *ParseDataType(element_->dtype));
    const std::span<char> bytes = BytesOf(tensor);
    if (bytes.empty()) return tensor;
    const auto* const data = static_cast<const uint8_t*>(DataOf(value_));
    const int bits = element_->packed_bits;
    if (bits == 0) std::memcpy(bytes.data(), data, bytes.size());
    const int sign = bits != 0 && tensor.dtype().code == kDLInt ? 1 << (bits - 1) : 0;
    for (size_t i = 0; bits != 0 && i < bytes.size(); ++i) {
      const int number = (data[i * bits / 8] >> i * bits % 8) & ((1 << bits) - 1);
      bytes[i] = static_cast<char>((number ^ sign) - sign);
    }
    return tensor;
  }

  // Of a map's keys or values, which are strings, int64, float32 or float64.
  std::vector<RetValue> Items() const {
    if (*element_ == kStringElement) return CopyStrings().ToValue().As<std::vector<RetValue>>();
    const void* const data = DataOf(value_);
    std::vector<RetValue> items(count());
    for (size_t i = 0; i < items.size(); ++i) {
      items[i] = *element_ == kInt64Element ? RetValue(static_cast<const int64_t*>(data)[i])
                                            : RetValue(ReadScalar(*ParseDataType(element_->dtype),
                                                                  data, static_cast<int64_t>(i)));
    }
    return items;
  }

 private:
  size_t count() const { return internal::CheckedByteSize(shape_, DataTypeOf<uint8_t>()); }

  Strings CopyStrings() const {
    Strings strings = {shape_};
    if (count() == 0) return strings;
    size_t size = 0;
    Pass(Ort().GetStringTensorDataLength(value_, &size));
    std::string bytes(size, '\0');
    std::vector<size_t> offsets(count() + 1, size);
    Pass(Ort().GetStringTensorContent(value_, bytes.data(), size, offsets.data(), count()));
    for (size_t i = 1; i < offsets.size(); ++i) {
      strings.items.push_back(bytes.substr(offsets[i - 1], offsets[i] - offsets[i - 1]));
    }
    return strings;
  }

  Handle value_;
  Shape shape_;
  const Element* element_ = nullptr;
};

Owned PartOf(Handle container, size_t index) {
  return NewValue([&](Handle* made) {
    return Ort().GetValue(container, static_cast<int>(index), Ort().allocator, made);
  });
}

RetValue CopyMap(Handle map) {
  const std::vector<RetValue> keys = RuntimeTensor(PartOf(map, 0).get()).Items();
  const std::vector<RetValue> values = RuntimeTensor(PartOf(map, 1).get()).Items();
  std::map<std::string, RetValue> entries;
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::optional<int64_t> number = keys[i].TryAsInt();
    entries[number ? Cat(*number) : keys[i].As<std::string>()] = values.at(i);
  }
  return Map::Of(std::move(entries));
}

}  // namespace

Owned ToRuntime(const Feed& feed) { return FeedConverter(feed).Convert(feed.type, feed.value); }

RetValue FromRuntime(Handle value) {
  int has_value = 0;
  if (value != nullptr) Pass(Ort().HasValue(value, &has_value));
  if (has_value == 0) return {};
  int kind = 0;
  Pass(Ort().GetValueType(value, &kind));
  if (kind == kTensorValue) return RuntimeTensor(value).Copy();
  if (kind == kMapValue) return CopyMap(value);
  if (kind != kSequenceValue)
    throw Error(ErrorKind::kUnsupported, "Farcall cannot return a sparse or opaque value");
  size_t count = 0;
  Pass(Ort().GetValueCount(value, &count));
  std::vector<RetValue> items(count);
  for (size_t i = 0; i < count; ++i) items[i] = FromRuntime(PartOf(value, i).get());
  return List::Of(std::move(items));
}

}  // namespace farcall::server::onnx
