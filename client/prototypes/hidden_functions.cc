#include "client/prototypes/hidden_functions.h"

#include <algorithm>
#include <set>

#include "absl/functional/function_ref.h"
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

// The name goes into source code, where it must not end the expression that it stands in.
bool CanStandInCode(const WrittenName& name) {
  return !name.name.empty() && name.Text().find_first_of(";{}#\"'\\/=\r\n") == std::string::npos;
}

// Builds one source alone, only to read its debug information.
absl::StatusOr<compile::Library> BuildToRead(const Sources& sources, const fs::path& source,
                                             compile::Options options) {
  options.flags.insert(options.flags.end(), {options.keep_unused ? "-O0" : "-O1", "-g", "-w",
                                             "-fno-lto", "-Wl,-z,undefs"});
  return compile::Build({source}, sources.server, options);
}

// Those that have a plain address, which a method has not.
std::vector<SourceFunction> FunctionsOf(
    const ElfImage& image, const fs::path& source,
    absl::FunctionRef<bool(const ElfImage::Symbol&, const WrittenName&)> is_wanted) {
  DebugInfo debug(image, source, source.filename());
  std::vector<SourceFunction> functions;
  for (const ElfImage::Symbol& symbol : image.AllSymbols()) {
    const std::optional<WrittenName> written =
        symbol.type == STT_FUNC ? WrittenName::OfSymbol(symbol.name) : std::nullopt;
    if (!written || !is_wanted(symbol, *written)) continue;
    std::optional<v1::Prototype> prototype = debug.PrototypeOf(symbol);
    if (!prototype ||
        (prototype->parameters_size() != 0 && prototype->parameters(0).name() == "this"))
      continue;
    functions.push_back({{std::string(symbol.name), *written, std::move(prototype)},
                         source,
                         debug.FileOf(symbol) != source.filename()});
  }
  return functions;
}

// Has the compiler say what the name means, by taking its address.
absl::StatusOr<std::vector<SourceFunction>> FindByAddress(const Sources& sources,
                                                          const fs::path& source,
                                                          const WrittenName& wanted) {
  const std::string variable = AddressVariableOf("wanted");
  compile::Options options = sources.options;
  AddAddress(source, wanted, variable, options);
  FARCALL_ASSIGN_OR_RETURN(const compile::Library library, BuildToRead(sources, source, options));
  const std::unique_ptr<ElfImage> image = ElfImage::OfFile(library.path);
  const std::optional<ElfImage::Symbol> target =
      image == nullptr ? std::nullopt : image->TargetOf(variable);
  if (!target) return std::vector<SourceFunction>();
  std::vector<SourceFunction> found =
      FunctionsOf(*image, source, [&](const ElfImage::Symbol& symbol, const WrittenName&) {
        return symbol.address == target->address;
      });
  found.resize(std::min<size_t>(found.size(), 1));
  // The symbol may spell a template's arguments in another way.
  for (SourceFunction& function : found) function.written.name = wanted.name;
  return found;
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

std::vector<SourceFunction> ListSourceFunctions(const Sources& sources) {
  const auto is_users = [](const ElfImage::Symbol&, const WrittenName& written) {
    return !written.name.starts_with("std::") && !written.name.starts_with("__") &&
           !written.name.starts_with("_GLOBAL_");
  };
  compile::Options options = sources.options;
  options.keep_unused = true;
  std::vector<SourceFunction> functions;
  for (const fs::path& source : sources.inputs) {
    if (!compile::IsCOrCxx(source)) continue;
    // Code with intrinsics may not build unoptimised. Its functions are still found by name.
    const absl::StatusOr<compile::Library> library = BuildToRead(sources, source, options);
    const std::unique_ptr<ElfImage> image =
        library.ok() ? ElfImage::OfFile(library->path) : nullptr;
    if (image != nullptr)
      std::ranges::move(FunctionsOf(*image, source, is_users), std::back_inserter(functions));
  }
  return functions;
}

std::vector<SourceFunction> KeepNamed(const std::vector<SourceFunction>& functions,
                                      const WrittenName& wanted) {
  std::vector<Function> matching(functions.begin(), functions.end());
  KeepMatching(wanted, matching);
  std::vector<SourceFunction> named;
  for (const SourceFunction& function : functions) {
    const bool matches = std::ranges::count(matching, function.symbol, &Function::symbol) != 0;
    if (matches && std::ranges::count(named, function.symbol, &Function::symbol) == 0)
      named.push_back(function);
  }
  return named;
}

std::vector<SourceFunction> FindSourceFunctions(const Sources& sources, const WrittenName& wanted) {
  std::vector<SourceFunction> named = KeepNamed(ListSourceFunctions(sources), wanted);
  absl::Status refusal;
  for (const fs::path& source : sources.inputs) {
    if (!named.empty() || !compile::IsCOrCxx(source) || !CanStandInCode(wanted)) continue;
    absl::StatusOr<std::vector<SourceFunction>> found = FindByAddress(sources, source, wanted);
    refusal.Update(found.status());
    if (found.ok()) named = *std::move(found);
  }
  if (!named.empty() || refusal.ok() || !wanted.name.ends_with('>')) return named;
  throw Error(ErrorKind::kNotFound,
              Cat("cannot instantiate ", wanted.name, ": ", refusal.message()));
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
