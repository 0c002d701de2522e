// A named tensor of a fixed dtype and shape. It follows LLVM's TensorSpec, and shares its JSON.
#ifndef FARCALL_COMMON_TYPES_TENSOR_SPEC_H_
#define FARCALL_COMMON_TYPES_TENSOR_SPEC_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/value/status.h"
#include "farcall/containers.h"
#include "farcall/tensor.h"

namespace farcall::types {

class TensorSpec {
 public:
  // Fails for a negative port, and for a tensor that cannot exist.
  static absl::StatusOr<TensorSpec> Create(std::string name, DLDataType type, Shape shape,
                                           int port = 0);

  template <typename T>
  static absl::StatusOr<TensorSpec> Create(std::string name, Shape shape, int port = 0) {
    return Create(std::move(name), DataTypeOf<T>(), std::move(shape), port);
  }

  const std::string& name() const { return name_; }
  // Tells apart the tensors that one operation gives.
  int port() const { return port_; }
  DLDataType type() const { return type_; }
  const Shape& shape() const { return shape_; }

  bool operator==(const TensorSpec& other) const;

  // The keys and values of its JSON object.
  Map Fields() const;

 private:
  TensorSpec() = default;

  std::string name_;
  int port_ = 0;
  DLDataType type_ = {};
  Shape shape_;
};

struct LoggedSpec {
  bool operator==(const LoggedSpec&) const = default;

  TensorSpec spec;
  std::string logging_name;  // The spec's own name, if the file gives no other.
};

// Far above any real model's list, and read in a fraction of a second.
inline constexpr size_t kMaxSpecBytes = 4 << 20;

// Reads one spec or a list of them. Each is bare or, as in MLGO's output_spec.json, the
// `tensor_spec` beside a `logging_name`. Other keys are ignored.
absl::StatusOr<std::vector<LoggedSpec>> ParseSpecs(std::string_view json);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_TENSOR_SPEC_H_
