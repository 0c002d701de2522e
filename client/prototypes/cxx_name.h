// Takes the address of a function by its written name.
#ifndef FARCALL_CLIENT_PROTOTYPES_CXX_NAME_H_
#define FARCALL_CLIENT_PROTOTYPES_CXX_NAME_H_

#include <string>
#include <string_view>

#include "common/types/cxx_name.h"
#include "common/value/status.h"

namespace farcall::prototypes {

using Function = types::NamedFunction;
using types::NameMatch;
using types::WrittenName;

// A C++ expression for the function's address, which picks among overloads. The source must have
// kPickDefinition before it.
inline std::string AddressExpression(const WrittenName& written) {
  if (!written.parameters) return Cat("&", written.name);
  return Cat("farcall_pick<", *written.parameters, " >::of(&", written.name, ")");
}
inline constexpr std::string_view kPickDefinition = R"(
template <class... A> struct farcall_pick {
  template <class R> static constexpr auto of(R (*f)(A...)) -> R (*)(A...) { return f; }
};
)";

}  // namespace farcall::prototypes

#endif  // FARCALL_CLIENT_PROTOTYPES_CXX_NAME_H_
