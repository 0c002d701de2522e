// Loads a shared library, for its packed functions (farcall/abi.h) and its plain C ones.
#include "server/loaders/loader.h"

#include <algorithm>

#include "server/call/plain_callable.h"

namespace farcall::server::native {
namespace {

constexpr std::string_view kExportPrefix = "farcall_export_";
constexpr std::string_view kAddressPrefix = "farcall_address_";

using ExportedBox = internal::Box<FarcallFunction, FarcallExport*>;

// The function must not outlive the library of `entry`.
PackedFunc FunctionOf(FarcallExport* entry) {
  auto* box = new ExportedBox("farcall.Function", entry);
  box->signature = entry->signature;
  box->call = [](void* self, FarcallValue* args, size_t count, FarcallValue* result) {
    FarcallExport* exported = ExportedBox::From(self)->state;
    return exported->call(exported, args, count, result);
  };
  return PackedFunc(internal::Adopt{}, {kFarcallFunction, 0, {.v_object = &box->header}});
}

class NativeModule final : public LoadedModule {
 public:
  explicit NativeModule(std::shared_ptr<SharedLibrary> library) : library_(std::move(library)) {}

  // The packed functions or, in a library with none, the plain C ones.
  absl::StatusOr<std::vector<std::string>> FunctionNames() const override {
    std::vector<std::string> names;
    for (const std::string& variable : elf().variables) {
      if (!variable.starts_with(kExportPrefix)) continue;
      names.push_back(variable.substr(kExportPrefix.size()));
    }
    if (!names.empty()) return names;
    // A leading underscore marks what the compiler or the linker added, and C++'s mangled names.
    std::ranges::copy_if(elf().functions, std::back_inserter(names),
                         [](const std::string& function) { return !function.starts_with('_'); });
    return names;
  }

  absl::StatusOr<std::shared_ptr<const Callable>> FindFunction(
      const FunctionRequest& request) const override {
    const std::string& name = request.name;
    FARCALL_ASSIGN_OR_RETURN(FarcallExport * entry, FindExport(name));
    if (entry != nullptr) return MakeCallable(name, FunctionOf(entry), request.signature);
    std::vector<v1::Declaration> declarations = request.declarations;
    if (declarations.empty()) {
      declarations.emplace_back().set_symbol(name);
      declarations[0].set_signature(request.signature);
    }
    std::vector<PlainFunction> overloads;
    for (v1::Declaration& declaration : declarations) {
      void* address = AddressOf(declaration.symbol());
      if (address == nullptr) return NoFunction(name);
      if (declaration.signature().empty()) {
        return BadArgument(name, " in ", library_->name(),
                           " is a plain C function whose prototype is not known, so it needs a ",
                           "signature (--signature, or signature= in Python), such as ",
                           "'(x: f32[n], out y: f32[n], n: i64)', or its header (--header)");
      }
      overloads.push_back({address, std::move(declaration)});
    }
    return MakePlainCallable(name, overloads, library_);
  }

  std::string SignatureOf(const std::string& function) const override {
    const FarcallExport* entry = FindExport(function).value_or(nullptr);
    return entry != nullptr && entry->signature != nullptr ? entry->signature : "";
  }

  std::shared_ptr<SharedLibrary> library() const override { return library_; }

 private:
  const ElfFile& elf() const { return library_->elf(); }

  // See Declaration::symbol in prototype.proto.
  void* AddressOf(const std::string& symbol) const {
    if (elf().functions.contains(symbol)) return library_->Find(symbol);
    if (!symbol.starts_with(kAddressPrefix) || !elf().variables.contains(symbol)) return nullptr;
    return *static_cast<void**>(library_->Find(symbol));
  }

  // Null if there is no such packed function.
  absl::StatusOr<FarcallExport*> FindExport(const std::string& function) const {
    const std::string symbol = Cat(kExportPrefix, function);
    auto* entry = static_cast<FarcallExport*>(
        elf().variables.contains(symbol) ? library_->Find(symbol) : nullptr);
    if (entry == nullptr ||
        (entry->abi_major == FARCALL_ABI_MAJOR && entry->abi_minor <= FARCALL_ABI_MINOR)) {
      return entry;
    }
    return Failure(ErrorKind::kBadModule, library_->name(), " is built for module ABI ",
                   entry->abi_major, ".", entry->abi_minor, ", but the server has ",
                   FARCALL_ABI_MAJOR, ".", FARCALL_ABI_MINOR, "; upgrade the server");
  }

  absl::Status NoFunction(const std::string& function) const {
    const std::string mangled = Cat("_Z", function.size(), function);
    const auto next = elf().functions.lower_bound(mangled);
    const bool is_mangled = next != elf().functions.end() && next->starts_with(mangled);
    return Failure(ErrorKind::kNotFound, library_->name(), " has no function '", function, "'",
                   is_mangled
                       ? ", but only a C++ one; load the client's copy, or declare it extern \"C\""
                       : "");
  }

  const std::shared_ptr<SharedLibrary> library_;
};

bool Accepts(const ModuleFile& file) { return file.contents.starts_with(ELFMAG); }

absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const ModuleFile& file) {
  FARCALL_ASSIGN_OR_RETURN(
      auto library, SharedLibrary::Open({file.name, file.path, file.context, file.find_library}));
  return std::make_unique<NativeModule>(std::move(library));
}

}  // namespace

const Loader kLoader = {Accepts, Load};

}  // namespace farcall::server::native
