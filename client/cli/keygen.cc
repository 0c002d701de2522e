#include "client/cli/keygen.h"

#include <arpa/inet.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include <openssl/rand.h>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/cli/console.h"
#include "client/workload/refuse.h"
#include "common/credentials/folder.h"
#include "common/credentials/token_list.h"
#include "common/credentials/x509.h"
#include "common/posix/file.h"
#include "common/wire/address.h"
#include "common/wire/limits.h"

namespace farcall::cli {
namespace {

namespace fs = std::filesystem;

// The folders that keygen makes in DIR.
struct Lab {
  explicit Lab(const fs::path& folder)
      : authority(folder / credentials::kAuthorityFolder),
        server(folder / credentials::kServerFolder),
        clients(folder / credentials::kClientsFolder) {}

  fs::path authority;
  fs::path server;
  fs::path clients;
};

bool IsMadeOf(const std::string& text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || punctuation.find(c) != std::string_view::npos;
  });
}

bool IsIpv6(const std::string& host) {
  in6_addr ignored = {};
  return inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
}

bool IsHost(const std::string& host) {
  return IsIpv6(host) || IsMadeOf(host.substr(host.starts_with("*.") ? 2 : 0), ".-_");
}

std::vector<std::string> NamesOfThisMachine() {
  std::vector<std::string> names = {"localhost", "127.0.0.1", "::1"};
  std::array<char, 256> own = {};
  if (gethostname(own.data(), own.size() - 1) == 0 && IsHost(own.data())) {
    names.emplace_back(own.data());
  }
  return names;
}

// The prefix lets a scanner for leaked secrets know it.
std::string MakeToken() {
  std::array<unsigned char, 32> bytes = {};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) {
    throw Error(ErrorKind::kInternal, "OpenSSL has no random numbers");
  }
  return "farcall_" + absl::BytesToHexString(std::string(bytes.begin(), bytes.end()));
}

void WriteIn(const fs::path& folder, const char* name, const std::string& text) {
  ThrowIfError(MakeFolders(folder));
  ThrowIfError(WriteFile(folder / name, text));
}

void WriteKeyPair(const fs::path& folder, const credentials::Certificate& certificate,
                  const credentials::Key& key) {
  WriteIn(folder, credentials::kKeyFile, credentials::ToPem(key));
  WriteIn(folder, credentials::kCertificateFile, credentials::ToPem(certificate));
}

credentials::Signer ReadOrMakeAuthority(const Lab& lab) {
  if (const auto pair = ValueOrThrow(credentials::ReadKeyPair(lab.authority))) {
    return {credentials::ParseCertificates(pair->certificates).front(),
            credentials::ParseKey(pair->key)};
  }
  if (fs::exists(lab.server)) {
    Refuse(lab.authority.string(), " is missing, and nothing can be added without it");
  }
  const credentials::Key key = credentials::MakeKey();
  const credentials::Certificate certificate = credentials::MakeAuthority(key);
  WriteKeyPair(lab.authority, certificate, key);
  return {certificate, key};
}

// Nothing is written until all of this holds.
void CheckKeygen(const KeygenOptions& options, const Lab& lab, bool is_new) {
  if (!is_new && options.hosts.empty() && options.clients.empty()) {
    Refuse(options.folder, " has credentials already; add a client with --client NAME, or ",
           "certify the server again with --host NAME");
  }
  if (!is_new && options.mutual && !fs::exists(lab.server / credentials::kClientAuthorityFile)) {
    Refuse("--mutual would shut out the clients that ", options.folder,
           " has, which lack certificates; use a new folder");
  }
  for (const std::string& host : options.hosts) {
    if (!IsHost(host)) Refuse("--host: '", host, "' is not a name or address without a port");
  }
  std::set<std::string> seen;
  for (const std::string& name : options.clients) {
    if (!credentials::IsClientName(name)) {
      Refuse("--client '", name, "': ", credentials::kClientNameRule);
    }
    if (!seen.insert(name).second) Refuse("--client '", name, "' is given twice");
    if (fs::exists(lab.clients / name)) {
      Refuse((lab.clients / name).string(),
             " exists already; pick another name, or to replace its token, revoke it and "
             "remove that folder");
    }
  }
}

// Refuses to give a client a second token while its first still works.
std::string ReadTokenList(const fs::path& path, const std::vector<std::string>& new_clients) {
  std::string text =
      ValueOrThrow(credentials::ReadIfThere(path)).value_or(credentials::kEmptyTokenList);
  const auto list = credentials::ParseTokenList(text);
  ThrowIfError(WithContext(list.status(), path.string()));
  for (const auto& [hash, token] : *list) {
    if (token.revoked || std::ranges::count(new_clients, token.name) == 0) continue;
    Refuse(path.string(), " has a token of ", token.name,
           " that still works; add 'revoked' to its line first");
  }
  return text.ends_with('\n') ? text : text + "\n";
}

void PrintCommands(const KeygenOptions& options, const Lab& lab) {
  const std::string host = options.hosts.empty() ? "HOST" : options.hosts.front();
  const auto address = [](std::string name) {
    return ForShell(wire::Address{.host = std::move(name), .port = wire::kDefaultPort}.ToString());
  };
  std::string text =
      Cat("# On the device, with a copy of this one folder:\nfarcall-server --listen ",
          address(IsIpv6(host) ? "::" : "0.0.0.0"), " --credentials ", ForShell(lab.server), "\n");
  for (const std::string& name : options.clients) {
    text += Cat("# As the client ", name, ":\nfarcall info --server ", address(host),
                " --credentials ", ForShell(lab.clients / name), "\n");
  }
  PrintResult(text);
}

}  // namespace

std::string ForShell(const std::string& word) {
  if (IsMadeOf(word, "/.-_:@")) return word;
  return Cat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

void MakeCredentials(KeygenOptions& options) {
  if (options.folder.empty()) Refuse("DIR is empty");
  const Lab lab(options.folder);
  const bool is_new = !fs::exists(lab.server);
  if (is_new && options.hosts.empty()) options.hosts = NamesOfThisMachine();
  if (is_new && options.clients.empty()) options.clients = {"default"};
  CheckKeygen(options, lab, is_new);
  std::string tokens = ReadTokenList(lab.server / credentials::kTokenListFile, options.clients);

  umask(0077);
  const credentials::Signer authority = ReadOrMakeAuthority(lab);
  const std::string trusted = credentials::ToPem(authority.certificate);
  if (options.mutual) WriteIn(lab.server, credentials::kClientAuthorityFile, trusted);
  if (!options.hosts.empty()) {
    const credentials::Key key = credentials::MakeKey();
    WriteKeyPair(lab.server, credentials::IssueToServer(authority, key, options.hosts), key);
  }
  for (const std::string& name : options.clients) {
    const std::string token = MakeToken();
    WriteIn(lab.clients / name, credentials::kAuthorityFile, trusted);
    WriteIn(lab.clients / name, credentials::kTokenFile, token + "\n");
    tokens += credentials::LineOfTokenList(name, token, options.preloaded_only);
    if (!fs::exists(lab.server / credentials::kClientAuthorityFile)) continue;
    const credentials::Key key = credentials::MakeKey();
    WriteKeyPair(lab.clients / name, credentials::IssueToClient(authority, key, name), key);
  }
  if (!options.clients.empty()) WriteIn(lab.server, credentials::kTokenListFile, tokens);
}

ExitStatus RunKeygen(KeygenOptions options) {
  MakeCredentials(options);
  if (!options.hosts.empty()) {
    PrintNote(Cat("clients may call the server ", absl::StrJoin(options.hosts, ", "),
                  "; --host gives it other names"));
  }
  PrintCommands(options, Lab(options.folder));
  return kExitDone;
}

}  // namespace farcall::cli
