// The inputs of a workload, and values as text and in files.
//
//   farcall::Argument x = farcall::Argument::Parse("2x3xf32=random");
//   farcall::SaveValue("y.npy", y);
//
// Failure is thrown as a farcall::Error. Any thread may call these functions.
#ifndef FARCALL_ARGUMENT_H_
#define FARCALL_ARGUMENT_H_

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "farcall/session.h"

namespace farcall {

// What a .npz or .safetensors file holds: arrays with their names, in the file's order.
using NamedArrays = std::vector<std::pair<std::string, RetValue>>;

// A value, or the recipe for a tensor that the device fills, so that no data has to be sent. It is
// cheap to copy, and never changes.
class FARCALL_API Argument {
 public:
  // The value itself. A string stays a string: Parse reads the command line's spellings.
  template <typename T>
    requires(!std::same_as<std::decay_t<T>, Argument> && std::convertible_to<T, RetValue>)
  Argument(T&& value) : value_(std::forward<T>(value)) {}  // NOLINT(*-explicit-*,*-forwarding-*)

  // Reads an ARG of the command line, such as "3", "@x.npy" or "2x3xf32=random", and any file that
  // it names. docs/cli.md has the grammar.
  static Argument Parse(std::string_view text);
  // Numbers from `range`, or else floats in [-1, 1) and integers in [0, 100).
  static Argument Random(Shape shape, DLDataType dtype, std::optional<Interval> range = {});
  // The one element that `element` has, repeated.
  static Argument Full(Shape shape, const Tensor& element);
  // Several arguments, or several expected results, which a workload matches by name. Anywhere
  // else it is a map, or the array itself if there is only one.
  static Argument Named(NamedArrays arrays);

  // The value in this process. A tensor must not be written to. `seed` decides random elements, and
  // gives the same ones here and on every device.
  RetValue Local(uint64_t seed = 0) const;
  // The value to call with. A local tensor is uploaded. Does not wait.
  RetValue Remote(Session& session, DLDevice device = kCpu, uint64_t seed = 0) const;
  // How much data Remote sends.
  uint64_t upload_bytes() const;
  bool is_placeholder() const;
  // Empty unless Named made it.
  const NamedArrays& arrays() const { return arrays_; }

 private:
  enum class Fill { kNone, kRepeat, kRandom };

  RetValue value_;  // With kRepeat, the one element.
  Fill fill_ = Fill::kNone;
  Shape shape_;
  DLDataType dtype_ = {};
  std::optional<Interval> range_;
  NamedArrays arrays_;
};

// Reads a NumPy file. A tensor may map the file, and must not be written to. What SaveValue wrote
// comes back as it was, even if NumPy has no such type.
FARCALL_API RetValue ReadNpy(const std::filesystem::path& path);

// Writes a number or a local tensor to a .npy file, or as raw bytes to a .bin file. The file is
// replaced whole or not at all.
FARCALL_API void SaveValue(const std::filesystem::path& path, ArgValue value);

// The same two for a .npz or .safetensors file, according to its extension.
FARCALL_API NamedArrays ReadArrays(const std::filesystem::path& path);
FARCALL_API void SaveArrays(const std::filesystem::path& path, const NamedArrays& arrays);

// A local value as an ARG spells it, where one can. Of a large tensor, only the ends are shown.
FARCALL_API std::string FormatValue(ArgValue value);
// A local value as one line of JSON. docs/cli.md says how each type is written.
FARCALL_API std::string FormatJson(ArgValue value);

}  // namespace farcall

#endif  // FARCALL_ARGUMENT_H_
