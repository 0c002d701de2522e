// What a session keeps on disk: the files in its folder, and the modules that it has sent.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_SESSION_FILES_H_
#define FARCALL_SERVER_GATEWAY_SESSION_SESSION_FILES_H_

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "server/gateway/session/gateway.h"
#include "server/gateway/session/operation_data.h"

namespace farcall::server {

// The session's code can change its folder, so no link in it is followed. The Session owns it,
// and calls it on the session's thread. It must outlive the ModuleSources that it makes.
class SessionFiles {
 public:
  SessionFiles(Gateway& gateway, const Executor& executor, const Caller& caller)
      : gateway_(gateway), executor_(executor), caller_(caller) {}

  absl::StatusOr<ModuleSource> ResolveModule(const v1::Load& load, const OperationData& data);
  absl::Status Put(const v1::PutFile& put, const OperationData& data);

  absl::StatusOr<InputFile> Open(const std::string& name) const;
  absl::StatusOr<v1::FileList> List() const;
  absl::Status Remove(const std::string& name);

  // Call it when a module has loaded. FindModule then gives that module for its name, and for its
  // soname if it has one.
  void Publish(const ModuleSource& source);
  // The last module that was published by that name, if the session still holds it, or else a
  // registered one.
  absl::StatusOr<ModuleSource> FindModule(const std::string& name);

 private:
  // Content in the gateway's own folder, which nothing changes. It is removed with its last user.
  struct Blob {
    std::filesystem::path path;
    uint64_t size;
  };
  // A ModuleSource that keeps nothing alive.
  struct Published {
    ModuleSource source;  // Without its lease and history.
    std::weak_ptr<void> lease;
    std::weak_ptr<ModuleHistory> history;
  };

  absl::StatusOr<ModuleSource> FindRegistered(const std::string& name);
  absl::StatusOr<std::shared_ptr<Blob>> Receive(const v1::Content& content,
                                                const OperationData& data);
  absl::StatusOr<std::shared_ptr<Blob>> Write(const OperationData& data,
                                              const std::string& expected_digest);
  std::shared_ptr<Blob> Keep(const std::string& digest, uint64_t size);
  std::filesystem::path PathOfBlob(const std::string& digest) const;
  absl::StatusOr<std::filesystem::path> PathOfFile(const std::string& name) const;
  absl::Status CheckRoom(uint64_t size);

  Gateway& gateway_;
  const Executor& executor_;
  const Caller& caller_;
  std::map<std::string, std::weak_ptr<Blob>> blobs_;  // By digest.
  std::map<std::string, Published> modules_;          // By name.
  uint64_t blob_bytes_ = 0;
  std::map<std::string, uint64_t> file_sizes_;  // Of the files that were put.
  uint64_t file_bytes_ = 0;
  // By name. It is last, because what they need may be blobs.
  std::map<std::string, ModuleSource> registered_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_SESSION_FILES_H_
