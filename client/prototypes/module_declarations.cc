#include "client/prototypes/module_declarations.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "client/prototypes/debug_info.h"
#include "client/prototypes/fit.h"
#include "client/prototypes/headers.h"
#include "client/prototypes/hidden_functions.h"
#include "client/prototypes/library_file.h"
#include "client/session/remote.h"

namespace farcall::prototypes {
namespace {

namespace fs = std::filesystem;

using Symbols = std::vector<ElfImage::Symbol>;

constexpr std::string_view kPackedPrefix = "farcall_export_";

bool HasSymbol(const Symbols& symbols, std::string_view name) {
  return std::ranges::count(symbols, name, &ElfImage::Symbol::name) != 0;
}

// Whether the library has packed functions, of Farcall's or of TVM's. The server finds those
// itself.
bool IsPacked(const Symbols& exports) {
  return std::ranges::any_of(exports, [](const ElfImage::Symbol& symbol) {
    return symbol.name.starts_with(kPackedPrefix) || symbol.name.starts_with("__tvm_");
  });
}

// Empty if the library exports all that the name can mean. A C name means one function, but in C++
// a static or inline one may share its name with one that is exported.
std::vector<SourceFunction> FindUnexported(const Sources& sources, const Symbols& exports,
                                           const std::string& name) {
  if (IsPacked(exports) || HasSymbol(exports, name)) return {};
  std::vector<SourceFunction> named = FindSourceFunctions(sources, WrittenName::Parse(name));
  const auto is_exported = [&](const SourceFunction& function) {
    const std::optional<WrittenName> own = WrittenName::OfSymbol(function.symbol);
    return HasSymbol(exports, function.symbol) && own && own->name == function.written.name;
  };
  if (std::ranges::all_of(named, is_exported)) named.clear();
  return named;
}

// The exported functions that have this name, whatever their parameters.
Symbols ExportsNamed(const Symbols& exports, const std::string& name) {
  const WrittenName wanted = WrittenName::Parse(name);
  const std::string identifier = wanted.Identifier();
  Symbols named;
  for (const ElfImage::Symbol& symbol : exports) {
    if (!symbol.is_function()) continue;
    if (symbol.name == name) return {symbol};
    if (symbol.name.find(identifier) == std::string_view::npos) continue;
    const std::optional<WrittenName> written = WrittenName::OfSymbol(symbol.name);
    if (written && MatchName(wanted, *written) != NameMatch::kNone) named.push_back(symbol);
  }
  return named;
}

// C++ deduces a template's arguments from the call. Farcall converts numbers instead, so only a
// tensor's dtype or a signature can tell that an instance is the one that is meant.
void CheckInstanceIsNamed(const std::string& name, const Function& function) {
  const auto is_pointer = [](const v1::Prototype::Parameter& parameter) {
    return parameter.type().kind() == v1::CType::POINTER && !parameter.type().is_reference();
  };
  if (!function.written.name.ends_with('>') || name.find('<') != std::string::npos ||
      name == function.symbol || !function.prototype ||
      std::ranges::any_of(function.prototype->parameters(), is_pointer)) {
    return;
  }
  throw Error(ErrorKind::kBadArgument,
              Cat(name, " is a template; name the instance to call, such as '",
                  function.written.name, "'"));
}

[[noreturn]] void RefuseAsAmbiguous(const std::string& name,
                                    const std::vector<Function>& functions) {
  const auto add = [](std::string* out, const Function& function) {
    *out += Cat("'", function.written.Text(), "'");
  };
  throw Error(ErrorKind::kBadArgument,
              Cat(name, " is ambiguous; give one of ", absl::StrJoin(functions, ", ", add),
                  " as the function's name"));
}

// What the server is to call: the one overload that `signature` fits or, with none, all of them.
std::vector<v1::Declaration> Declare(const std::string& name, const std::string& signature,
                                     const std::vector<Function>& functions) {
  std::vector<v1::Declaration> declarations;
  std::vector<Function> fitting;
  std::vector<std::string> refusals;
  for (const Function& function : functions) {
    if (signature.empty()) CheckInstanceIsNamed(name, function);
    v1::Declaration declaration;
    declaration.set_symbol(function.symbol);
    declaration.set_signature(
        signature.empty() && function.prototype ? SignatureFor(*function.prototype) : signature);
    if (function.prototype) {
      const absl::StatusOr<v1::Prototype> prototype =
          signature.empty()
              ? *function.prototype
              : Fit(name, ValueOrThrow(types::Signature::Parse(signature)), *function.prototype);
      if (!prototype.ok()) {
        refusals.emplace_back(prototype.status().message());
        continue;
      }
      *declaration.mutable_prototype() = *prototype;
    }
    declarations.push_back(std::move(declaration));
    fitting.push_back(function);
  }
  if (fitting.empty()) throw Error(ErrorKind::kBadArgument, absl::StrJoin(refusals, "\n"));
  // Arguments can pick among overloads, but not among namespaces.
  const auto is_overload = [&](const Function& function) {
    const auto base = [](const Function& each) {
      return each.written.name.substr(0, each.written.name.find('<'));
    };
    return base(function) == base(fitting[0]);
  };
  if (fitting.size() > 1 && (!signature.empty() || !std::ranges::all_of(fitting, is_overload)))
    RefuseAsAmbiguous(name, fitting);
  return declarations;
}

class ModuleDeclarations final : public client::Declarations {
 public:
  // One library that has been loaded for the module.
  struct LoadedBuild {
    std::shared_ptr<const LibraryFile> file;  // Null if it is on the device.
    Module module;                            // Undefined for the one that the caller loaded.
    std::vector<SourceFunction> hidden;       // Those that it has the addresses of.
  };

  // `sources` has no inputs if the module was not built here.
  ModuleDeclarations(std::string name, LoadedBuild build, Sources sources,
                     std::vector<fs::path> headers)
      : name_(std::move(name)),
        sources_(std::move(sources)),
        digest_(sources_.Digest()),
        headers_(std::move(headers)),
        builds_{std::move(build)} {}

  Found Find(const client::Handle& module, const std::string& name,
             const std::string& signature) override {
    bool is_first_unchecked = false;
    Found found;
    {
      const absl::MutexLock lock(&mutex_);
      const std::vector<Function> functions = Lookup(module, name, found);
      has_given_function_ |= !functions.empty();
      if (functions.empty()) return found;
      found.overloads = Declare(name, signature, functions);
      const bool is_unchecked = !found.overloads[0].has_prototype();
      if (is_unchecked && signature.empty() && !headers_.empty()) {
        throw Error(ErrorKind::kBadArgument,
                    Cat(name, " is not declared in ",
                        absl::StrJoin(
                            headers_, " or ",
                            [](std::string* out, const fs::path& path) { *out += path.string(); }),
                        "; give the header that declares it, with any -D flag that it needs, or a "
                        "signature"));
      }
      is_first_unchecked =
          is_unchecked && !signature.empty() && !std::exchange(has_said_unchecked_, true);
    }
    if (is_first_unchecked) {
      module.connection->PrintMessage(
          Cat("farcall: the signature of ", name, " is unchecked, because ", name_,
              " has no debug information for it; build it with -g, or give its header\n"));
    }
    return found;
  }

  void Complete(std::vector<FunctionInfo>& listed) override {
    const absl::MutexLock lock(&mutex_);
    std::vector<Function> functions;
    if (const std::unique_ptr<ElfImage> image = OpenFirst()) {
      const Symbols exports = image->Exports();
      if (IsPacked(exports)) return;
      DebugInfo debug(*image, builds_[0].file->path(), name_);
      for (const ElfImage::Symbol& symbol : exports) {
        std::optional<WrittenName> written =
            symbol.is_function() ? WrittenName::OfSymbol(symbol.name) : std::nullopt;
        if (!written || written->name.starts_with('_') || written->name.starts_with("std::"))
          continue;
        functions.push_back(
            {std::string(symbol.name), *std::move(written), debug.PrototypeOf(symbol)});
      }
    } else {
      for (const FunctionInfo& function : listed) {
        if (!function.signature.empty()) return;
        functions.push_back({function.name, {function.name}});
      }
    }
    AddFromHeaders(functions);
    for (const SourceFunction& function : ListSourceFunctions(sources_)) {
      const bool is_known = std::ranges::count(functions, function.symbol, &Function::symbol) != 0;
      if (!function.is_in_header && !is_known) functions.push_back(function);
    }
    listed = Describe(functions);
  }

 private:
  static std::vector<FunctionInfo> Describe(const std::vector<Function>& functions) {
    std::map<std::string, std::set<std::string>> overloads;
    for (const Function& function : functions)
      overloads[function.written.name].insert(function.written.Text());
    std::map<std::string, FunctionInfo> sorted;
    for (const auto& [symbol, written, prototype] : functions) {
      const std::string name = overloads[written.name].size() > 1 ? written.Text() : written.name;
      sorted[name] = {.name = name,
                      .prototype = prototype ? PrototypeText(written.name, *prototype) : ""};
    }
    std::vector<FunctionInfo> described;
    described.reserve(sorted.size());
    for (auto& entry : sorted) described.push_back(std::move(entry.second));
    return described;
  }

  std::unique_ptr<ElfImage> OpenFirst() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return builds_[0].file == nullptr ? nullptr : builds_[0].file->Open();
  }

  void AddFromHeaders(std::vector<Function>& functions) const {
    const auto is_known = [](const Function& function) { return function.prototype.has_value(); };
    if (headers_.empty() || std::ranges::all_of(functions, is_known)) return;
    ReadFromHeaders(headers_, sources_.server, sources_.options, functions);
  }

  // Gives no function if the server is to look for the name. `found` learns which build to ask.
  std::vector<Function> Lookup(const client::Handle& module, const std::string& name, Found& found)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    found = {.module = builds_[0].module, .lines = builds_[0].file};
    const WrittenName wanted = WrittenName::Parse(name);
    const std::unique_ptr<ElfImage> image = OpenFirst();
    if (image == nullptr) {
      std::vector<Function> functions = {{name, wanted}};
      AddFromHeaders(functions);
      return functions;
    }
    const Symbols exports = image->Exports();
    if (const LoadedBuild* build = BuildWithHidden(module, exports, name)) {
      found = {.module = build->module, .lines = build->file};
      std::vector<Function> functions;
      for (const SourceFunction& function : KeepNamed(build->hidden, wanted)) {
        functions.push_back(
            {AddressVariableOf(function.symbol), function.written, function.prototype});
      }
      return functions;
    }
    if (HasSymbol(exports, Cat(kPackedPrefix, name)) || HasSymbol(exports, "__tvm_ffi_" + name))
      return {};
    std::vector<Function> functions;
    DebugInfo debug(*image, builds_[0].file->path(), name_);
    for (const ElfImage::Symbol& symbol : ExportsNamed(exports, name)) {
      functions.push_back({std::string(symbol.name),
                           WrittenName::OfSymbol(symbol.name).value_or(wanted),
                           debug.CachedPrototypeOf(symbol)});
    }
    const bool is_symbol = functions.size() == 1 && functions[0].symbol == name;
    AddFromHeaders(functions);
    if (!is_symbol) KeepMatching(wanted, functions);
    return functions;
  }

  // Null if the name means nothing that is not exported. A further build has variables of its own,
  // so source that has any gets only one, which has the addresses of all its functions.
  const LoadedBuild* BuildWithHidden(const client::Handle& module, const Symbols& exports,
                                     const std::string& name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const WrittenName wanted = WrittenName::Parse(name);
    if (!unexported_.contains(name))
      unexported_.emplace(name, FindUnexported(sources_, exports, name));
    std::vector<SourceFunction> hidden = unexported_.at(name);
    if (hidden.empty()) return nullptr;
    for (const LoadedBuild& build : builds_) {
      const auto has = [&](const SourceFunction& function) {
        return std::ranges::any_of(build.hidden, [&](const SourceFunction& known) {
          return known.symbol == function.symbol && known.written.name == function.written.name;
        });
      };
      if (std::ranges::all_of(hidden, has)) return &build;
    }
    if (sources_.Digest() != digest_) {
      throw Error(
          ErrorKind::kBadArgument,
          Cat(name_, " has changed since it was loaded; load it again to call ", wanted.name));
    }
    std::optional<compile::Library> library(BuildWithAddresses(sources_, hidden));
    if (const auto image = ElfImage::OfFile(library->path);
        image != nullptr && image->HasVariables()) {
      if (has_given_function_) {
        throw Error(
            ErrorKind::kBadArgument,
            Cat(wanted.name, " is not exported, so ", name_,
                " must be built again for it, and would not share its variables with the functions "
                "that you have looked up; ",
                "look it up first, or name it in the `functions` option when you load the file"));
      }
      std::ranges::copy_if(ListSourceFunctions(sources_), std::back_inserter(hidden),
                           std::not_fn(&SourceFunction::is_in_header));
      library.emplace(BuildWithAddresses(sources_, hidden));
    }
    if (!has_given_function_) builds_.clear();
    LoadedBuild& build = builds_.emplace_back(
        LoadedBuild{LibraryFile::Read(library->path, /*temporary=*/true),
                    client::SendModule(module.connection, library->path), std::move(hidden)});
    module.connection->backtraces().AddLibrary(build.file);
    return &build;
  }

  const std::string name_;
  const Sources sources_;
  const std::string digest_;
  const std::vector<fs::path> headers_;

  absl::Mutex mutex_;
  std::vector<LoadedBuild> builds_
      ABSL_GUARDED_BY(mutex_);  // Exported functions come from the first.
  // What each name that has been looked up means. Finding that out runs the compiler.
  std::map<std::string, std::vector<SourceFunction>> unexported_ ABSL_GUARDED_BY(mutex_);
  bool has_given_function_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_said_unchecked_ ABSL_GUARDED_BY(mutex_) = false;
};

Module WithDeclarations(Session& session, Module module, const std::string& name,
                        ModuleDeclarations::LoadedBuild build, std::vector<fs::path> inputs,
                        const BuildOptions& options) {
  client::Connection& connection = *client::ConnectionOf(session);
  if (build.file != nullptr) connection.backtraces().AddLibrary(build.file);
  // Asking for the target may wait for the server.
  const bool compiles = !inputs.empty() || !options.headers.empty();
  Sources sources = {std::move(inputs), compiles ? session.Info() : ServerInfo(),
                     CompileOptionsOf(options)};
  client::Handle::Of(connection, module).declarations = std::make_shared<ModuleDeclarations>(
      name, std::move(build), std::move(sources), options.headers);
  return module;
}

}  // namespace

NamedFunctions BuildNamedFunctions(Session& session, const std::vector<fs::path>& inputs,
                                   const BuildOptions& options, const compile::Library& library) {
  const std::unique_ptr<ElfImage> image = ElfImage::OfFile(library.path);
  NamedFunctions named;
  named.is_for_cpu = image != nullptr && std::ranges::none_of(inputs, [](const fs::path& input) {
                       return compile::ExtensionOf(input) == ".cu";
                     });
  if (!named.is_for_cpu) return named;

  const Sources sources = {inputs, session.Info(), CompileOptionsOf(options)};
  const Symbols exports = image->Exports();
  for (const std::string& name : options.functions) {
    std::ranges::move(FindUnexported(sources, exports, name), std::back_inserter(named.hidden));
  }
  if (!named.hidden.empty()) named.library.emplace(BuildWithAddresses(sources, named.hidden));
  return named;
}

Module SendBuilt(Session& session, const std::vector<fs::path>& inputs, const BuildOptions& options,
                 const compile::Library& library) {
  return SendBuilt(session, inputs, options, library,
                   BuildNamedFunctions(session, inputs, options, library));
}

Module SendBuilt(Session& session, const std::vector<fs::path>& inputs, const BuildOptions& options,
                 const compile::Library& library, const NamedFunctions& named) {
  const std::shared_ptr<client::Connection>& connection = client::ConnectionOf(session);
  if (!named.is_for_cpu) return client::SendModule(connection, library.path);
  const fs::path& path = named.library ? named.library->path : library.path;
  return WithDeclarations(session, client::SendModule(connection, path), path.filename(),
                          {LibraryFile::Read(path, /*temporary=*/true), {}, named.hidden}, inputs,
                          options);
}

Module SendFile(Session& session, const fs::path& file, const BuildOptions& options) {
  std::shared_ptr<const LibraryFile> library = LibraryFile::Read(file, /*temporary=*/false);
  Module module = client::SendModule(client::ConnectionOf(session), file);
  if (library == nullptr || compile::ExtensionOf(file) == ".cubin") return module;
  return WithDeclarations(session, std::move(module), file.filename(), {std::move(library)}, {},
                          options);
}

Module LoadFromDevice(Session& session, const std::string& path, const BuildOptions& options) {
  const std::shared_ptr<client::Connection>& connection = client::ConnectionOf(session);
  v1::Operation operation = client::Timed(*connection);
  operation.mutable_load()->set_device_path(path);
  Module module = client::AwaitLoad(client::ModuleOf(client::Make(connection, operation)));
  return WithDeclarations(session, std::move(module), fs::path(path).filename(), {}, {}, options);
}

compile::Options CompileOptionsOf(const BuildOptions& options) {
  return {.compiler = options.compiler,
          .flags = options.flags,
          .sysroot = options.sysroot,
          .kernels = options.functions};
}

}  // namespace farcall::prototypes
