#include "client/workload/archive.h"

#include <algorithm>
#include <set>

#include "client/compile/compile.h"
#include "client/workload/named_arrays.h"
#include "client/workload/npy.h"
#include "client/workload/refuse.h"
#include "client/workload/safetensors.h"
#include "client/workload/zip.h"

namespace farcall::workload {
namespace {

constexpr std::string_view kNpz = ".npz";
constexpr std::string_view kSafetensors = ".safetensors";
constexpr std::string_view kMemberSuffix = ".npy";

// With `only`, the other arrays are null, and are not unpacked.
NamedArrays ReadNpz(const SharedBytes& file, const std::optional<std::string>& only) {
  NamedArrays arrays;
  for (const ZipMember& member : ListZip(file.view)) {
    // A Mac adds such a folder to what it zips.
    if (!member.name.ends_with(kMemberSuffix) || member.name.starts_with("__MACOSX/")) continue;
    auto& [name, value] = arrays.emplace_back(
        member.name.substr(0, member.name.size() - kMemberSuffix.size()), RetValue());
    if (only && name != *only) continue;
    try {
      value = ParseNpy(member.Unpack(file.owner));
    } catch (const Error& error) {
      Refuse("its array ", QuoteName(name), ": ", error.what());
    }
  }
  return arrays;
}

void RequireDistinctNames(const NamedArrays& arrays) {
  std::set<std::string_view> names;
  for (const auto& [name, value] : arrays) {
    if (!names.insert(name).second) Refuse("two arrays are named ", QuoteName(name));
  }
}

void RequireArchiveName(const std::filesystem::path& path) {
  if (!IsArchiveName(path)) Refuse("the name must end in ", kNpz, " or ", kSafetensors);
}

NamedArrays ReadArchive(const std::filesystem::path& path, const std::optional<std::string>& only) {
  const auto mapping = std::make_shared<Mapping>(ValueOrThrow(Mapping::OfFile(path)));
  const SharedBytes file = {mapping->view(), mapping};
  try {
    RequireArchiveName(path);
    if (file.view.empty()) Refuse("it is empty");
    if (file.view.starts_with("version https://git-lfs"))
      Refuse("it is a Git LFS pointer; run `git lfs pull`");
    if (file.view.starts_with("\x93NUMPY"))
      Refuse("it is a single array; rename it to end in .npy");
    NamedArrays arrays =
        compile::ExtensionOf(path) == kNpz ? ReadNpz(file, only) : ReadSafetensors(file);
    if (arrays.empty()) Refuse("it holds no arrays");
    RequireDistinctNames(arrays);
    return arrays;
  } catch (const Error& error) {
    Refuse("cannot read ", path.string(), ": ", error.what());
  }
}

}  // namespace

bool IsArchiveName(const std::filesystem::path& path) {
  const std::string extension = compile::ExtensionOf(path);
  return extension == kNpz || extension == kSafetensors;
}

std::optional<RetValue> ReadArchivedArray(std::string_view text) {
  // An array's name may have a colon too, as TensorFlow's do.
  size_t colon = text.find(':');
  while (colon != text.npos && !IsArchiveName(text.substr(0, colon)))
    colon = text.find(':', colon + 1);
  if (colon == text.npos) return std::nullopt;
  const std::string name(text.substr(colon + 1));
  const NamedArrays arrays = ReadArchive(text.substr(0, colon), name);
  const auto found = std::ranges::find(arrays, name, &NamedArrays::value_type::first);
  if (found != arrays.end()) return found->second;
  Refuse(text.substr(0, colon), " has no array ", QuoteName(name), "; it has ", ListNames(arrays));
}

void WriteArrays(const std::filesystem::path& path, const std::filesystem::path& name,
                 const NamedArrays& arrays) {
  try {
    RequireArchiveName(name);
    RequireDistinctNames(arrays);
    OutputFile file = ValueOrThrow(OutputFile::Create(path.parent_path()));
    if (compile::ExtensionOf(name) == kSafetensors) {
      WriteSafetensors(arrays, file);
    } else {
      ZipWriter zip(file);
      for (const auto& [array, value] : arrays) {
        const NpyContents contents = FormatNpy(value);
        zip.Add(Cat(array, kMemberSuffix), contents.header, contents.bytes());
      }
      zip.Finish();
    }
    ThrowIfError(file.Commit(path));
  } catch (const Error& error) {
    Refuse("cannot save ", name.string(), ": ", error.what());
  }
}

}  // namespace farcall::workload

namespace farcall {

NamedArrays ReadArrays(const std::filesystem::path& path) {
  return workload::ReadArchive(path, std::nullopt);
}

void SaveArrays(const std::filesystem::path& path, const NamedArrays& arrays) {
  workload::WriteArrays(path, path, arrays);
}

}  // namespace farcall
