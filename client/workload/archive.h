// Files that hold several arrays by name: .npz and .safetensors. farcall/argument.h has ReadArrays
// and SaveArrays. Failure is thrown as a farcall::Error. Any thread may call these functions.
#ifndef FARCALL_CLIENT_WORKLOAD_ARCHIVE_H_
#define FARCALL_CLIENT_WORKLOAD_ARCHIVE_H_

#include <filesystem>
#include <optional>
#include <string_view>

#include "farcall/argument.h"

namespace farcall::workload {

bool IsArchiveName(const std::filesystem::path& path);

// The array that "x.npz:NAME" means. It is empty if `text` is not of that form.
std::optional<RetValue> ReadArchivedArray(std::string_view text);

// SaveArrays, in the format that `name` says, whatever the extension of `path`.
void WriteArrays(const std::filesystem::path& path, const std::filesystem::path& name,
                 const NamedArrays& arrays);

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_ARCHIVE_H_
