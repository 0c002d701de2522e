// The functions of a source file that its library does not export: static and inline ones, and
// instances of templates.
//
// A compiler may inline such a function, drop it, or give it a calling convention of its own. So
// the source is built again, followed by a variable that holds the function's address.
#ifndef FARCALL_CLIENT_PROTOTYPES_HIDDEN_FUNCTIONS_H_
#define FARCALL_CLIENT_PROTOTYPES_HIDDEN_FUNCTIONS_H_

#include <filesystem>
#include <string>
#include <vector>

#include "client/compile/compile.h"
#include "client/prototypes/cxx_name.h"

namespace farcall::prototypes {

// How a module was built. It is a plain value.
struct Sources {
  // The contents of the source files, as they are now.
  std::string Digest() const;

  std::vector<std::filesystem::path> inputs;
  ServerInfo server;
  compile::Options options;
};

struct SourceFunction : Function {
  std::filesystem::path source;
  bool is_in_header = false;
};

// The functions that the sources define, but for templates and those that are always inlined.
std::vector<SourceFunction> ListSourceFunctions(const Sources& sources);

// Those of `functions` that best answer to `wanted`, each once.
std::vector<SourceFunction> KeepNamed(const std::vector<SourceFunction>& functions,
                                      const WrittenName& wanted);

// The functions of the sources that answer to `wanted`. If it names an instance of a template, that
// is made, and the compiler's refusal is thrown as kNotFound.
std::vector<SourceFunction> FindSourceFunctions(const Sources& sources, const WrittenName& wanted);

// The variable that holds the address of the function with this symbol.
std::string AddressVariableOf(const std::string& symbol);

// Builds the module with such a variable for each of the functions. Failure is thrown.
compile::Library BuildWithAddresses(const Sources& sources,
                                    const std::vector<SourceFunction>& functions);

}  // namespace farcall::prototypes

#endif  // FARCALL_CLIENT_PROTOTYPES_HIDDEN_FUNCTIONS_H_
