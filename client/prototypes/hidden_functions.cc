#include "client/prototypes/hidden_functions.h"

#include <algorithm>
#include <set>

#include "client/prototypes/debug_info.h"
#include "common/wire/sha256.h"

namespace farcall::prototypes {
namespace {

namespace fs = std::filesystem;

void AddAddress(const fs::path& source, const WrittenName& written, const std::string& variable,
                compile::Options& options) {
  std::string& code = options.epilogues[source];
  const std::string visible = "__attribute__((visibility(\"default\")))";
  if (compile::IsCxx(source)) {
    if (code.empty()) code = kPickDefinition;
    code += Cat("extern \"C\" ", visible, " void* const ", variable, " = (void*)",
                AddressExpression(written), ";\n");
  } else {
    // The second declaration makes C emit an inline function.
    code += Cat("#undef ", written.name, "\nextern __typeof__(", written.name, ") ", written.name,
                ";\n", visible, " void* const ", variable, " = (void*)", written.name, ";\n");
  }
}

// A name goes into source code, so it must be no more than a name.
bool IsTemplateInstance(const WrittenName& name) {
  return name.name.ends_with('>') &&
         name.Text().find_first_of(";{}#\"'\\/=\r\n") == std::string::npos;
}

void AddFunctionsOf(const compile::Library& library, const fs::path& source,
                    std::vector<SourceFunction>& functions) {
  const std::unique_ptr<ElfImage> image = ElfImage::OfFile(library.path);
  if (image == nullptr) return;
  DebugInfo debug(*image, library.path, source.filename());
  for (const ElfImage::Symbol& symbol : image->AllSymbols()) {
    const std::optional<WrittenName> written =
        symbol.type == STT_FUNC ? WrittenName::OfSymbol(symbol.name) : std::nullopt;
    if (!written || written->name.starts_with("std::") || written->name.starts_with("__") ||
        written->name.starts_with("_GLOBAL_") || written->name.starts_with("farcall_pick"))
      continue;
    std::optional<v1::Prototype> prototype = debug.PrototypeOf(symbol);
    // A method has no plain address.
    if (!prototype ||
        (prototype->parameters_size() != 0 && prototype->parameters(0).name() == "this"))
      continue;
    functions.push_back({{std::string(symbol.name), *written, std::move(prototype)},
                         source,
                         debug.FileOf(symbol) != source.filename()});
  }
}

}  // namespace

std::string Sources::Digest() const {
  Sha256 digest;
  for (const fs::path& input : inputs) {
    if (!compile::IsCOrCxx(input)) continue;
    if (const absl::StatusOr<Mapping> file = Mapping::OfFile(input); file.ok())
      digest.Add(file->view());
  }
  return digest.Finish();
}

std::vector<SourceFunction> ListSourceFunctions(const Sources& sources, const WrittenName& wanted) {
  std::vector<SourceFunction> functions;
  for (const fs::path& source : sources.inputs) {
    if (!compile::IsCOrCxx(source)) continue;
    compile::Options options = sources.options;
    options.keep_unused = true;
    options.flags.insert(options.flags.end(), {"-O0", "-g", "-w", "-fno-lto", "-Wl,-z,undefs"});
    if (IsTemplateInstance(wanted) && compile::IsCxx(source))
      AddAddress(source, wanted, AddressVariableOf("instance"), options);
    // A source that lacks the template does not build, and has none of the functions that are
    // wanted.
    const absl::StatusOr<compile::Library> library =
        compile::Build({source}, sources.server, options);
    if (library.ok()) AddFunctionsOf(*library, source, functions);
  }
  // An inline function of a header is in each source that includes it.
  std::set<std::string> seen;
  std::erase_if(functions, [&](const SourceFunction& function) {
    return !seen.insert(function.symbol).second;
  });
  return functions;
}

std::string AddressVariableOf(const std::string& symbol) { return "farcall_address_" + symbol; }

compile::Library BuildWithAddresses(const Sources& sources,
                                    const std::vector<SourceFunction>& functions) {
  compile::Options options = sources.options;
  // The first build has shown the warnings.
  options.flags.insert(options.flags.end(), {"-w", "-fno-access-control"});
  std::set<std::string> seen;
  for (const SourceFunction& function : functions) {
    if (!seen.insert(function.symbol).second) continue;
    AddAddress(function.source, function.written, AddressVariableOf(function.symbol), options);
  }
  return ValueOrThrow(compile::Build(sources.inputs, sources.server, options));
}

}  // namespace farcall::prototypes
