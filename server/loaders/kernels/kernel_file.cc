#include "server/loaders/kernels/kernel_file.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/wire/opencl_options.h"
#include "server/devices/registry.h"

namespace farcall::server::kernels {
namespace {

// A demangled name has the type of a template's number in it, as in reduce<256u>. Nobody writes
// that.
std::string WithoutSuffixes(const std::string& name) {
  std::string plain;
  bool in_number = false;
  for (const char c : name) {
    if (in_number && (c == 'u' || c == 'l')) continue;
    const bool begins_word =
        plain.empty() || (!absl::ascii_isalnum(plain.back()) && plain.back() != '_');
    in_number = absl::ascii_isdigit(c) && (in_number || begins_word);
    plain += c;
  }
  return plain;
}

}  // namespace

KernelFile::KernelFile(std::string name, DLDeviceType type, std::string code)
    : name_(std::move(name)), code_(std::move(code)), home_{type, 0} {
  if (!code_.starts_with(wire::kOpenClOptionsLine)) return;
  options_ = code_.substr(0, code_.find_first_of("\r\n")).substr(wire::kOpenClOptionsLine.size());
}

absl::StatusOr<std::shared_ptr<KernelFile>> KernelFile::Build(std::string name, DLDeviceType type,
                                                              std::string code) {
  FARCALL_ASSIGN_OR_RETURN(const auto devices, AcceleratorsOf(type));
  auto file = std::make_shared<KernelFile>(std::move(name), type, std::move(code));
  absl::Status first_failure;
  for (int& id = file->home_.device_id; std::cmp_less(id, devices.size()); ++id) {
    const absl::StatusOr<Program*> built = file->For(file->home_);
    first_failure.Update(built.status());
    if (!built.ok()) continue;
    for (const std::string& symbol : (*built)->Names()) {
      types::WrittenName written =
          types::WrittenName::OfSymbol(symbol).value_or(types::WrittenName{symbol});
      written.name = WithoutSuffixes(written.name);
      file->kernels_.push_back({symbol, std::move(written)});
    }
    return file;
  }
  return first_failure;
}

absl::StatusOr<Program*> KernelFile::For(DLDevice place) {
  FARCALL_ASSIGN_OR_RETURN(Accelerator * device, FindAccelerator(place));
  std::unique_ptr<Program>& program = programs_[place.device_id];
  if (program != nullptr) return program.get();
  absl::StatusOr<std::unique_ptr<Program>> built = device->Build(code_, options_);
  if (!built.ok()) {
    return Failure(KindOf(built.status()), name_, " does not build for ", ToString(place), " (",
                   device->Describe().name, "):\n", built.status().message());
  }
  return (program = *std::move(built)).get();
}

std::vector<std::string> KernelFile::Names() const {
  std::map<std::string, int> counts;
  for (const types::NamedFunction& kernel : kernels_) ++counts[kernel.written.name];
  std::vector<std::string> names;
  names.reserve(kernels_.size());
  for (const types::NamedFunction& kernel : kernels_) {
    names.push_back(counts[kernel.written.name] == 1 ? kernel.written.name : kernel.written.Text());
  }
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<types::NamedFunction> KernelFile::Find(const std::string& name) const {
  const auto exact = std::ranges::find(kernels_, name, &types::NamedFunction::symbol);
  if (exact != kernels_.end()) return *exact;
  std::vector<types::NamedFunction> found = kernels_;
  types::KeepMatching(types::WrittenName::Parse(WithoutSuffixes(name)), found);
  if (found.empty()) return Failure(ErrorKind::kNotFound, name_, " has no kernel '", name, "'");
  if (found.size() == 1) return found[0];
  const auto add_name = [](std::string* out, const types::NamedFunction& kernel) {
    *out += Cat("'", kernel.written.Text(), "'");
  };
  return BadArgument(name_, " has ", found.size(), " kernels named ", name, "; name one of ",
                     absl::StrJoin(found, ", ", add_name));
}

}  // namespace farcall::server::kernels
