// The objects that the worker holds for the gateway, and their way on and off the channel.
#ifndef FARCALL_SERVER_WORKER_OBJECT_TABLE_H_
#define FARCALL_SERVER_WORKER_OBJECT_TABLE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/loaders/session_module.h"
#include "server/worker/shared_tensors.h"

namespace farcall::server {

// The arguments of a task, packed. Those that the client moved are marked so.
class Arguments {
 public:
  Arguments() = default;
  Arguments(Arguments&&) = default;
  ~Arguments();

  PackedArgs packed() { return {slots_.data(), slots_.size()}; }

 private:
  friend class ObjectTable;

  std::vector<FarcallValue> slots_;  // Each owns its value, until a callee takes it.
};

// Holds each object under the id that the gateway knows it by. The Worker owns it, and only the
// main thread may call it. `tensors` must outlive it.
class ObjectTable {
 public:
  explicit ObjectTable(SharedTensors& tensors) : tensors_(tensors) {}

  absl::StatusOr<Arguments> Decode(const wire::Values& values, std::string_view data);

  // Holds the objects in `value`. If it fails, it holds none of them.
  absl::Status Encode(ArgValue value, v1::Value* out, std::string& data);
  void EncodeModule(const std::shared_ptr<const SessionModule>& module, v1::Value* out);
  void EncodeFunction(const std::shared_ptr<const Callable>& callable, const std::string& name,
                      v1::Value* out);

  void Release(uint64_t id);

  absl::StatusOr<std::shared_ptr<const SessionModule>> FindModule(uint64_t id);
  absl::StatusOr<std::shared_ptr<const Callable>> FindCallable(uint64_t id);
  std::string FunctionName(uint64_t id);

 private:
  struct Entry {
    RetValue value;
    std::shared_ptr<const Callable> callable;     // Of a function.
    std::string name;                             // Of a function that was looked up.
    std::shared_ptr<const SessionModule> module;  // Of a module.
  };

  absl::StatusOr<Entry*> Find(uint64_t id);
  absl::StatusOr<RetValue> ReadObject(const v1::Value& value);
  absl::StatusOr<Entry> Describe(ArgValue value, v1::Object* out);
  uint64_t NextId() { return last_id_ += 2; }

  SharedTensors& tensors_;
  absl::flat_hash_map<uint64_t, Entry> entries_;
  // The ids of the tensors on accelerators, so that one which is returned again is the same one.
  absl::flat_hash_map<const FarcallObject*, uint64_t> placed_;
  uint64_t last_id_ = 1;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_WORKER_OBJECT_TABLE_H_
