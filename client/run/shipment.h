// The files and folders that go to the device with a program.
#ifndef FARCALL_CLIENT_RUN_SHIPMENT_H_
#define FARCALL_CLIENT_RUN_SHIPMENT_H_

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "client/session/connection.h"
#include "farcall/session.h"

namespace farcall::run {

// The absolute path with no "." or ".." in it, which is where the file is on the device too.
std::filesystem::path PlaceOf(const std::filesystem::path& path);

// One run fills it and sends it, on its own thread. Failure is thrown.
class Shipment {
 public:
  // A file, or a folder with all that is in it. A link counts as what it leads to.
  void Add(const std::filesystem::path& path);
  void AddFile(const std::filesystem::path& local, const std::filesystem::path& place,
               bool executable);
  void AddEmptyFolder(const std::filesystem::path& place) { folders_.insert(place); }

  // Asks whether the server's cache has the files so far, without waiting for the answers.
  void Ask(Session& session);
  // Sends what the cache lacks, and gives the run that the module `programs` is to prepare. It does
  // not wait for either.
  Future Send(Session& session, const Module& programs);
  // Call it if the run has failed. An upload that was refused says why, where the run has only
  // missed its file.
  void ThrowIfRefused(Session& session) const;

 private:
  struct File {
    std::filesystem::path local;
    bool executable;
    v1::Operation put;
    std::shared_ptr<client::PendingReply> answer;  // To `put`, once that has been sent.
  };

  void AddWithin(const std::filesystem::path& path, std::set<std::filesystem::path>& open_folders);

  std::map<std::string, File> files_;  // By their places.
  std::set<std::string> folders_;
};

}  // namespace farcall::run

#endif  // FARCALL_CLIENT_RUN_SHIPMENT_H_
