// ARG: a value as it is written on the command line. docs/cli.md has the grammar.
#ifndef FARCALL_CLIENT_CLI_ARGUMENT_H_
#define FARCALL_CLIENT_CLI_ARGUMENT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/types/range.h"
#include "farcall/session.h"

namespace farcall::cli {

class Argument {
 public:
  // Opens any file that `text` names, and needs no server. Throws kBadArgument or kNotFound.
  // `seed` decides the elements of `=random`.
  static Argument Parse(std::string_view text, uint64_t seed);
  // What `=random` gives, with the seed 0, or else numbers within `bounds`.
  static Argument Random(Shape shape, DLDataType dtype, std::optional<types::Bounds> bounds = {});
  static Argument Of(RetValue value);

  Argument WithSeed(uint64_t seed) const;

  // The value in this process. A tensor is contiguous, and must not be written to.
  RetValue Local() const;
  // The value to call with. A tensor is uploaded, or filled on the device. Does not wait.
  RetValue Remote(Session& session, DLDevice device) const;
  // What Remote sends.
  uint64_t upload_bytes() const;

 private:
  enum class Fill { kNone, kRepeat, kRandom };

  static Argument ParseTensor(std::string_view layout, std::string_view contents);

  RetValue value_;  // With kRepeat, the one element.
  Fill fill_ = Fill::kNone;
  Shape shape_;
  DLDataType dtype_ = {};
  uint64_t seed_ = 0;
  std::optional<types::Bounds> bounds_;  // Only with kRandom.
};

// The argument at index i gets the seed `seed + i`.
std::vector<Argument> ParseArguments(const std::vector<std::string>& texts, uint64_t seed);

// The Remote value of each.
std::vector<RetValue> SendArguments(Session& session, const std::vector<Argument>& arguments,
                                    DLDevice device);

// Lends `values` to a call.
inline PackedArgs Pack(std::vector<RetValue>& values) {
  return {reinterpret_cast<FarcallValue*>(values.data()), values.size()};
}

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_ARGUMENT_H_
