#include "client/profile/symbolizer.h"

#include <cxxabi.h>

#include <cstdlib>

#include "client/prototypes/cxx_name.h"

namespace farcall::profile {
namespace {

using prototypes::ElfImage;

constexpr size_t kLongestScopedName = 80;

// As its author would write it: with no parameters, and not as a clone that the compiler made.
std::string ReadableName(const std::string& symbol) {
  // These are glibc's names for its calls of its own functions.
  if (symbol.starts_with("__GI_")) return symbol.substr(sizeof("__GI_") - 1);
  if (!symbol.starts_with("_Z")) {
    for (const char* clone : {".constprop.", ".isra.", ".part.", ".cold"}) {
      const size_t at = symbol.find(clone);
      if (at != std::string::npos && at > 0) return ReadableName(symbol.substr(0, at));
    }
    return symbol;
  }
  const std::string mangled = symbol.substr(0, symbol.find('.'));
  if (const auto written = prototypes::WrittenName::OfSymbol(mangled)) return written->name;
  const std::unique_ptr<char, void (*)(void*)> whole(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), std::free);
  return whole != nullptr ? whole.get() : symbol;
}

// A scope or a template's arguments are left out where they would bury the name, as it does in much
// of the standard library.
std::string NameOfFrame(const prototypes::SourceFrame& frame) {
  if (frame.symbol.empty()) return "[unnamed]";
  if (frame.lambda_line > 0) {
    const std::string file = std::filesystem::path(frame.file).filename();
    return Cat("lambda at ", file, ":", frame.lambda_line);
  }
  std::string name = ReadableName(frame.symbol);
  const bool is_clumsy = name.starts_with("_Z") || name.size() > kLongestScopedName;
  if (frame.name.empty() || (!is_clumsy && name != frame.name)) return name;
  name = frame.functor.empty() ? frame.name : frame.functor;
  if (const size_t at = name.find('<'); at < name.size() && name.size() > kLongestScopedName) {
    name.replace(at, name.size(), "<...>");
  }
  return frame.functor.empty() ? name : name + "::operator()";
}

}  // namespace

Symbolizer::Symbolizer(const v1::CodeProfile& profile, uint32_t library,
                       const LibrarySearch& search)
    : name_(profile.libraries(library).is_server()
                ? "farcall-worker"
                : std::filesystem::path(profile.libraries(library).name()).filename().string()),
      is_server_(profile.libraries(library).is_server()) {
  if (!is_server_) FindFile(profile.libraries(library), search);
  if (image_ != nullptr) {
    AddSymbols(*image_);
    if (const auto separate = image_->OpenDebugFile(path_)) AddSymbols(*separate);
    debug_info_.emplace(*image_, path_, name_);
  }
  for (const v1::CodeProfile::Function& sent : profile.functions()) {
    if (sent.library() != library || Find(sent.address()) != functions_.end()) continue;
    functions_[sent.address()] = {sent.address() + sent.size(), sent.symbol()};
  }
}

void Symbolizer::FindFile(const v1::CodeProfile::Library& library, const LibrarySearch& search) {
  const auto take = [&](std::unique_ptr<ElfImage> image, const std::filesystem::path& path) {
    if (image == nullptr || image->BuildId() != library.build_id()) return false;
    image_ = std::move(image);
    path_ = path;
    return true;
  };
  // Without a build id, only the name of a file that the session has sent is evidence enough.
  const bool has_id = !library.build_id().empty();
  for (const auto& file : search.sent) {
    const bool may_be = has_id || (library.is_module() && file->name() == name_);
    if (may_be && take(file->Open(), file->path())) return;
  }
  const std::filesystem::path on_device = library.name();
  if (!has_id || !on_device.is_absolute()) return;
  for (const std::filesystem::path& path :
       {search.sysroot / on_device.relative_path(), on_device}) {
    if (take(ElfImage::OfFile(path), path)) return;
  }
}

// Of the names of one address, an exported one wins, and then one that looks least internal.
void Symbolizer::AddSymbols(const ElfImage& image) {
  GElf_Ehdr header;
  const bool is_arm = gelf_getehdr(image.elf(), &header) != nullptr && header.e_machine == EM_ARM;
  for (const auto& symbols : {image.Exports(), image.AllSymbols()}) {
    for (const ElfImage::Symbol& symbol : symbols) {
      if (symbol.type != STT_FUNC || symbol.size == 0) continue;
      const uint64_t address = is_arm ? symbol.address & ~uint64_t{1} : symbol.address;
      Function& known = functions_[address];
      if (!known.symbol.empty() &&
          (!known.symbol.starts_with("__") || symbol.name.starts_with("__"))) {
        continue;
      }
      known = {address + symbol.size, std::string(symbol.name),
               is_arm && address == symbol.address};
    }
  }
}

std::map<uint64_t, Symbolizer::Function>::const_iterator Symbolizer::Find(uint64_t address) const {
  auto next = functions_.upper_bound(address);
  return next != functions_.begin() && address < (--next)->second.end ? next : functions_.end();
}

std::optional<std::string> Symbolizer::FunctionAt(uint64_t address) const {
  const auto function = Find(address);
  if (function == functions_.end()) return std::nullopt;
  if (!function->second.symbol.empty()) return ReadableName(function->second.symbol);
  return Cat(name_, "+0x", absl::Hex(function->first));
}

bool Symbolizer::IsArmCode(uint64_t address) const {
  const auto function = Find(address);
  return function != functions_.end() && function->second.is_arm_code;
}

std::vector<StackFrame> Symbolizer::FramesAt(uint64_t address) {
  if (is_server_) return {{"[farcall]"}};
  if (name_.empty()) return {{"[generated code]"}};
  std::vector<prototypes::SourceFrame> found;
  if (debug_info_) {
    // Damaged information leaves the symbols, which are better than no profile.
    found = Catch([&] { return debug_info_->FramesAt(address); }).value_or(found);
  }
  if (found.empty()) found.emplace_back();
  const auto function = Find(address);
  const bool has_entry = !found.back().symbol.empty();
  // The symbol of a static C++ function has its namespace, which its DWARF entry lacks.
  if (function != functions_.end() && function->second.symbol.starts_with("_Z")) {
    found.back().symbol = function->second.symbol;
  }
  std::vector<StackFrame> frames;
  frames.reserve(found.size());
  for (const auto& frame : found) frames.push_back({NameOfFrame(frame), frame.file, frame.line});
  if (!has_entry) frames.back().function = FunctionAt(address).value_or(Cat("[", name_, "]"));
  return frames;
}

}  // namespace farcall::profile
