#include "common/credentials/token_list.h"

#include <algorithm>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/wire/sha256.h"

namespace farcall::credentials {
namespace {

constexpr std::string_view kHashPrefix = "sha256:";
constexpr std::string_view kPreloadedOnly = "preloaded-only";
constexpr std::string_view kRevoked = "revoked";

absl::Status AddToken(std::span<const std::string> words, TokenList& list) {
  if (words.size() < 2 || !words[1].starts_with(kHashPrefix)) {
    return BadArgument("write NAME sha256:HEX, where HEX is the token's SHA-256");
  }
  if (!IsClientName(words[0])) return BadArgument(kClientNameRule);
  const std::string hash = absl::AsciiStrToLower(words[1].substr(kHashPrefix.size()));
  if (hash.size() != 2 * Sha256::kSize || !std::ranges::all_of(hash, absl::ascii_isxdigit)) {
    return BadArgument("a SHA-256 has 64 hex digits");
  }
  ListedToken token = {words[0]};
  for (const std::string& word : words.subspan(2)) {
    if (word != kPreloadedOnly && word != kRevoked) {
      return BadArgument("only '", kPreloadedOnly, "' and '", kRevoked, "' may follow the hash");
    }
    (word == kRevoked ? token.revoked : token.preloaded_only) = true;
  }
  if (list.emplace(hash, std::move(token)).second) return absl::OkStatus();
  return BadArgument("an earlier line has the same token");
}

}  // namespace

absl::StatusOr<TokenList> ParseTokenList(std::string_view text) {
  TokenList list;
  bool has_format = false;
  int number = 0;
  const std::string lines =
      absl::StrReplaceAll(internal::Piece(text), {{"\r\n", "\n"}, {"\r", "\n"}});
  for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
    ++number;
    const std::vector<std::string> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (words.empty()) continue;
    if (has_format) {
      FARCALL_RETURN_IF_ERROR(WithContext(AddToken(words, list), Cat("line ", number)));
    } else if (words == std::vector<std::string>{"format", "1"}) {
      has_format = true;
    } else {
      break;
    }
  }
  if (has_format) return list;
  return BadArgument("it must be UTF-8 text that begins with the line 'format 1'");
}

std::string LineOfTokenList(const std::string& name, std::string_view token, bool preloaded_only) {
  return Cat(name, " ", kHashPrefix, HashOfToken(token),
             preloaded_only ? Cat(" ", kPreloadedOnly) : "", "\n");
}

std::string HashOfToken(std::string_view token) {
  return absl::BytesToHexString(Sha256().Add(token).Finish());
}

bool IsClientName(std::string_view name) {
  constexpr size_t kLongest = 64;  // Of a certificate's common name.
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-@").find(c) != std::string_view::npos;
  };
  return !name.empty() && name.size() <= kLongest && absl::ascii_isalnum(name.front()) &&
         std::ranges::all_of(name, is_plain);
}

}  // namespace farcall::credentials
