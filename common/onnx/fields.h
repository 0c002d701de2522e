// An ONNX file is one protobuf message. This reads and writes it by the numbers of its fields, so
// Farcall needs no schema, and never copies the weights. Damage is thrown as kBadModule.
#ifndef FARCALL_COMMON_ONNX_FIELDS_H_
#define FARCALL_COMMON_ONNX_FIELDS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "common/value/status.h"

namespace farcall::onnx {

// The fields that Farcall uses, for each message of onnx.proto.
struct ModelField {
  enum { kIrVersion = 1, kGraph = 7, kOpsets, kFunctions = 25 };
};
struct OpsetField {
  enum { kDomain = 1, kVersion };
};
struct FunctionField {
  enum { kNodes = 7, kAttributes = 11 };
};
struct GraphField {
  enum {
    kNodes = 1,
    kName,
    kInitializers = 5,
    kInputs = 11,
    kOutputs,
    kValues,
    kSparseInitializers = 15
  };
};
struct NodeField {
  enum { kInputs = 1, kOutputs, kType = 4, kAttributes, kDomain = 7 };
};
struct AttributeField {
  enum {
    kName = 1,
    kInt = 3,
    kTensor = 5,
    kGraph,
    kTensors = 10,
    kGraphs,
    kType = 20,
    kSparseTensor = 22,
    kSparseTensors
  };
};
struct TensorField {
  enum { kSizes = 1, kElement, kName = 8, kExternalData = 13 };
};
struct SparseTensorField {
  enum { kValues = 1, kIndices, kSizes };
};
struct EntryField {
  enum { kKey = 1, kValue };
};
struct ValueField {
  enum { kName = 1, kType };
};
struct TypeField {
  enum { kTensor = 1, kSequence = 4, kMap, kSparseTensor = 8, kOptional };
  enum { kElement = 1, kShape, kMapKey = 1, kMapValue };  // Of what those hold.
};
struct ShapeField {
  enum { kAxes = 1 };
  enum { kSize = 1, kName };  // Of each axis.
};

// Protobuf's own limit.
inline constexpr int kMostNesting = 100;

// It borrows from its message.
struct Field {
  int number = 0;
  bool has_bytes = false;
  uint64_t integer = 0;
  std::string_view bytes;  // Of a string, a message or packed numbers.
  std::string_view whole;  // As it stands in the message, with its tag.
};

template <typename... Pieces>
Error Damaged(const Pieces&... pieces) {
  return Error(ErrorKind::kBadModule, Cat("the model is truncated or damaged: ", pieces...));
}

void ForEachField(std::string_view message, absl::FunctionRef<void(const Field&)> visit);
// The last with this number, which is the one that counts. If there is none, it is all empty.
Field FindField(std::string_view message, int number);
// Of a repeated field of integers, whether it is packed or not.
void ForEachInteger(std::string_view message, int number, absl::FunctionRef<void(int64_t)> visit);

std::string BytesField(int number, std::string_view bytes);
std::string IntegerField(int number, uint64_t integer);

}  // namespace farcall::onnx

#endif  // FARCALL_COMMON_ONNX_FIELDS_H_
