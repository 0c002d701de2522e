// What a session keeps on disk: the files in its folder, and the modules that it has sent.
#ifndef FARCALL_SERVER_GATEWAY_SESSION_FILES_H_
#define FARCALL_SERVER_GATEWAY_SESSION_FILES_H_

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "server/gateway/gateway.h"
#include "server/gateway/peer.h"

namespace farcall::server {

// The session's code can change its folder, so no link in it is followed. It must outlive the
// ModuleSources that it makes.
class SessionFiles {
 public:
  SessionFiles(Gateway& gateway, const Executor& executor, Peer& peer)
      : gateway_(gateway), executor_(executor), peer_(peer) {}

  // Each of these two takes the operation's data from the peer.
  absl::StatusOr<ModuleSource> ResolveModule(const v1::Load& load);
  absl::Status Put(const v1::PutFile& put);

  absl::StatusOr<InputFile> Open(const std::string& name) const;
  absl::StatusOr<v1::FileList> List() const;
  absl::Status Remove(const std::string& name);

  // An upload that the session still holds, or else a registered module.
  absl::StatusOr<ModuleSource> FindModule(const std::string& name) const;

 private:
  // Content in the gateway's own folder, which nothing changes. It is removed with its last user.
  struct Blob {
    std::filesystem::path path;
    uint64_t size;
  };
  using Pieces = absl::FunctionRef<absl::Status(wire::DataSink)>;

  absl::StatusOr<ModuleSource> FindRegistered(const std::string& name) const;
  absl::StatusOr<std::shared_ptr<Blob>> Receive(const v1::Content& content);
  absl::StatusOr<std::shared_ptr<Blob>> Write(uint64_t size, Pieces pieces,
                                              const std::string& expected_digest);
  std::shared_ptr<Blob> Keep(const std::string& digest, uint64_t size);
  std::filesystem::path PathOfBlob(const std::string& digest) const;
  absl::StatusOr<std::filesystem::path> PathOfFile(const std::string& name) const;
  absl::Status CheckRoom(uint64_t size) const;

  Gateway& gateway_;
  const Executor& executor_;
  Peer& peer_;
  std::map<std::string, std::weak_ptr<Blob>> blobs_;    // By digest.
  std::map<std::string, std::weak_ptr<Blob>> modules_;  // By name.
  uint64_t blob_bytes_ = 0;
  std::map<std::string, uint64_t> file_sizes_;  // Of the files that were put.
  uint64_t file_bytes_ = 0;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_SESSION_FILES_H_
