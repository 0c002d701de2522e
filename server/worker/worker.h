// The process that runs a session's code: it takes tasks from the gateway, one after another.
#ifndef FARCALL_SERVER_WORKER_WORKER_H_
#define FARCALL_SERVER_WORKER_WORKER_H_

#include <functional>
#include <optional>
#include <string>

#include "server/loaders/module_table.h"
#include "server/worker/gateway_link.h"
#include "server/worker/object_table.h"
#include "server/worker/shared_tensors.h"

namespace farcall::server {

// The main function owns it, and runs Serve on the main thread. There is only one in a process,
// because every module calls back into it through the FarcallHost, from any thread.
class Worker {
 public:
  Worker(GatewayLink& gateway, char* arena);

  [[noreturn]] void Serve();

 private:
  absl::Status Run(const ipc::Task& task, std::string& data, ipc::Answer& answer);
  absl::Status Call(const ipc::Task& task, std::string& data, ipc::Answer& answer);
  absl::Status Time(const ipc::Task& task, std::string& data, ipc::Answer& answer);
  absl::Status Load(const ipc::Load& load, ipc::Answer& answer);
  absl::StatusOr<std::optional<LoadRequest>> FindLibrary(uint64_t user, const std::string& name);
  absl::Status Find(const ipc::Task& task, ipc::Answer& answer);
  absl::Status List(const ipc::Task& task, ipc::Answer& answer);
  absl::Status Copy(const ipc::Task& task);
  absl::Status Guard(const ipc::Task& task, std::string& data, ipc::Answer& answer);
  absl::StatusOr<Tensor> Allocate(const wire::Layout& layout);

  static int NewTensor(const int64_t* shape, int ndim, DLDataType dtype, DLDevice device,
                       FarcallValue* result);
  static int FindModule(const char* name, FarcallValue* result);
  static int GetStream(DLDevice device, FarcallValue* result);

  GatewayLink& gateway_;
  SharedTensors tensors_;
  ModuleTable modules_{std::bind_front(&Worker::FindLibrary, this)};
  ObjectTable objects_{tensors_};
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_WORKER_H_
