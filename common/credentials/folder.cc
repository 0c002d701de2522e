#include "common/credentials/folder.h"

#include "common/credentials/x509.h"
#include "common/posix/file.h"

namespace farcall::credentials {

namespace fs = std::filesystem;

absl::Status RequireFolder(const fs::path& folder) {
  std::error_code ignored;
  if (fs::is_directory(folder, ignored)) return absl::OkStatus();
  return BadArgument(folder.string(), " is not a folder of credentials; farcall keygen makes them");
}

absl::StatusOr<std::optional<std::string>> ReadIfThere(const fs::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::error_code ignored;
  if (fs::symlink_status(path, ignored).type() == fs::file_type::not_found) return std::nullopt;
  absl::StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return BadArgument(text.status().message());
  if (text->starts_with(kByteOrderMark)) text->erase(0, kByteOrderMark.size());
  return *std::move(text);
}

absl::StatusOr<std::optional<std::string>> ReadAuthority(const fs::path& path) {
  FARCALL_ASSIGN_OR_RETURN(std::optional<std::string> pem, ReadIfThere(path));
  if (!pem || !ParseCertificates(*pem).empty()) return pem;
  return BadArgument(path.string(), " holds no certificate in PEM form");
}

absl::StatusOr<std::optional<KeyPair>> ReadKeyPair(const fs::path& folder) {
  const fs::path certificate_path = folder / kCertificateFile;
  const fs::path key_path = folder / kKeyFile;
  FARCALL_ASSIGN_OR_RETURN(std::optional<std::string> certificates,
                           ReadAuthority(certificate_path));
  FARCALL_ASSIGN_OR_RETURN(std::optional<std::string> key, ReadIfThere(key_path));
  if (!certificates && !key) return std::nullopt;
  if (!certificates || !key) {
    return BadArgument(folder.string(), " must have both ", kCertificateFile, " and ", kKeyFile,
                       ", or neither");
  }
  const Key parsed = ParseKey(*key);
  if (parsed == nullptr) {
    return BadArgument(key_path.string(), " holds no private key in PEM form, or an encrypted one");
  }
  if (!IsKeyOf(ParseCertificates(*certificates).front(), parsed)) {
    return BadArgument(key_path.string(), " is not the key of ", certificate_path.string());
  }
  return KeyPair{*std::move(certificates), *std::move(key)};
}

}  // namespace farcall::credentials
