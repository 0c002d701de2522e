#include "client/launch/server_delivery.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/launch/archives.h"
#include "common/wire/sha256.h"

namespace farcall::client {
namespace {

constexpr size_t kDigitsOfDigest = 12;

// Two clients may send at once. Then the second `mv` fails, and the first one's folder serves both.
// The `sync` is for boards that lose their power.
constexpr char kReceiveFunction[] =
    R"sh(receive() ( umask 077; mkdir -p "$servers" && part=$(mktemp -d "$servers/.XXXXXX") || exit; )sh"
    R"sh(trap : HUP PIPE; cd "$part" && head -c "$size" >archive && tar -xzof archive && )sh"
    R"sh(mv farcall-* "$name" && "$name/bin/farcall-server" --version >/dev/null && )sh"
    R"sh({ sync "$name"/bin/* "$name"/lib/farcall/*; mv "$name" "$servers"; } 2>/dev/null; )sh"
    R"sh(cd /; rm -rf "$part"; test -d "$servers/$name" ); )sh";

// The client answers "farcall-device" with the name and size of its archive, or with an empty line.
constexpr char kChooseScript[] =
    R"sh(servers=$HOME/.farcall/servers; PATH=$HOME/.farcall/current/bin:$PATH; )sh"
    R"sh(found=$(command -v farcall-server); echo farcall-device ${found:+installed} @DEVICE@; )sh"
    R"sh(read -r name size || exit; if test -n "$name"; then )sh"
    R"sh(if test -d "$servers/$name"; then echo farcall-archive present; )sh"
    R"sh(else echo farcall-archive wanted; receive || { echo "cannot install $name in $servers;" )sh"
    R"sh("it needs free space there, and glibc 2.28 or later" >&2; exit 1; }; fi; )sh"
    R"sh(PATH=$servers/$name/bin:$PATH; runtimes=$HOME/.farcall/current/runtimes; )sh"
    R"sh(test -d "$runtimes" && )sh"
    R"sh(export FARCALL_RUNTIME_PATH="${FARCALL_RUNTIME_PATH:+$FARCALL_RUNTIME_PATH:}$runtimes"; )sh"
    R"sh(fi; )sh";

}  // namespace

std::string FindServerScript() {
  return kReceiveFunction + absl::StrReplaceAll(kChooseScript, {{"@DEVICE@", kDescribeDevice}});
}

absl::Status DeliverServer(const SshScript& script) {
  FARCALL_ASSIGN_OR_RETURN(const std::string line, script.AwaitLine("farcall-device "));
  absl::string_view description = line;
  const bool is_installed = absl::ConsumePrefix(&description, "installed ");
  const absl::StatusOr<std::string> architecture = ArchitectureOfDevice(Cat(description));
  const absl::StatusOr<std::filesystem::path> path =
      architecture.ok() ? FindArchive(*architecture) : architecture.status();
  if (!path.ok()) {
    if (is_installed) return script.Send("\n");
    return script.Explain(
        Cat("farcall-server is not installed there, and ", path.status().message()));
  }
  FARCALL_ASSIGN_OR_RETURN(const Mapping archive, Mapping::OfFile(*path));
  const std::string digest = absl::BytesToHexString(Sha256().Add(archive.view()).Finish());
  FARCALL_RETURN_IF_ERROR(
      script.Send(Cat(ReleaseName(*architecture), "-", digest.substr(0, kDigitsOfDigest), " ",
                      archive.size(), "\n")));
  FARCALL_ASSIGN_OR_RETURN(const std::string answer, script.AwaitLine("farcall-archive "));
  return answer == "wanted" ? script.Send(archive.view()) : absl::OkStatus();
}

}  // namespace farcall::client
