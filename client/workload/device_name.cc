#include "client/workload/device_name.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "client/compile/compile.h"
#include "client/session/connection.h"
#include "common/wire/sha256.h"

namespace farcall::workload {

std::string NameOfDevice(Session& session, DLDevice device) {
  const v1::ServerInfo info = ValueOrThrow(client::ConnectionOf(session)->AwaitInfo());
  const v1::Target& target = info.target();
  // A virtual machine may give several generations of CPU one name.
  const std::string features = Sha256().Add(absl::StrJoin(target.cpu_features(), " ")).Finish();
  std::string host = Cat(info.cpu().name(), target.emulated() ? " (emulated), " : ", ",
                         info.cpu().cores(), " cores, ", target.triple(), ", features ",
                         absl::BytesToHexString(features.substr(0, 3)));
  if (device.device_type == kDLCPU) return host;
  ThrowIfError(compile::RequireDevice(session, device));
  for (const DeviceInfo& known : session.Devices()) {
    if (internal::Same(known.device, device)) return Cat(known.name, " on ", host);
  }
  throw Error(ErrorKind::kNotFound, Cat("the server has no ", ToString(device)));
}

}  // namespace farcall::workload
