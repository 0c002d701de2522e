// The names of functions as people write them, and as the linker knows them.
#ifndef FARCALL_COMMON_TYPES_CXX_NAME_H_
#define FARCALL_COMMON_TYPES_CXX_NAME_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "farcall/v1/prototype.pb.h"

namespace farcall::types {

struct WrittenName {
  // Splits "blas::axpy<float>(float, float const*)". A result's type before the name is dropped.
  static WrittenName Parse(std::string_view text);
  // A C symbol is its own name. Empty for what nobody calls by name: operators, thunks, lambdas.
  static std::optional<WrittenName> OfSymbol(std::string_view symbol);

  // "axpy", which the symbol holds as it is.
  std::string Identifier() const;
  std::string Text() const { return parameters ? name + "(" + *parameters + ")" : name; }

  std::string name;                       // "blas::axpy<float>"
  std::optional<std::string> parameters;  // "float, float const*"
};

// One function of a library.
struct NamedFunction {
  std::string symbol;
  WrittenName written;
  std::optional<v1::Prototype> prototype;
};

// How well a function answers to a name that a user gave. A greater one is better.
enum class NameMatch { kNone, kWithoutNamespace, kWhole };
NameMatch MatchName(const WrittenName& wanted, const WrittenName& name);

// Keeps the functions that best answer to `wanted`, by name and then by any parameters. Those may
// be spelled as in the prototype or in the symbol, and `const` counts only to break a tie.
void KeepMatching(const WrittenName& wanted, std::vector<NamedFunction>& functions);

}  // namespace farcall::types

#endif  // FARCALL_COMMON_TYPES_CXX_NAME_H_
