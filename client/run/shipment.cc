#include "client/run/shipment.h"

#include <atomic>

#include "client/session/remote.h"
#include "common/posix/file.h"
#include "common/wire/sha256.h"

namespace farcall::run {
namespace {

namespace fs = std::filesystem;

using client::Connection;

// Their paths must fit in one call.
constexpr size_t kMostEntries = 10'000;

std::shared_ptr<client::PendingReply> Put(Connection& connection, v1::Operation operation,
                                          std::string_view data = {}) {
  auto pending = std::make_shared<client::PendingReply>();
  pending->MarkSeen();
  ThrowIfError(connection.Send(operation, data, pending, Connection::Pace::kPipelined));
  return pending;
}

}  // namespace

fs::path PlaceOf(const fs::path& path) {
  const fs::path place = fs::absolute(path).lexically_normal();
  return place.has_filename() ? place : place.parent_path();
}

void Shipment::Add(const fs::path& path) {
  std::set<fs::path> open_folders;
  std::error_code error;
  if (!fs::is_directory(path, error)) ThrowIfError(InputFile::Open(path).status());
  AddWithin(path, open_folders);
}

// Sockets, devices and links that lead nowhere are left out, and so is a link back into the way
// here.
void Shipment::AddWithin(const fs::path& path, std::set<fs::path>& open_folders) {
  if (files_.size() + folders_.size() > kMostEntries) {
    ThrowIfError(BadArgument("cannot send ", path.string(), ": a program may take ", kMostEntries,
                             " files and folders with it; name only those that it needs"));
  }
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_regular_file(status)) {
    AddFile(path, PlaceOf(path), (status.permissions() & fs::perms::owner_exec) != fs::perms::none);
  }
  if (!fs::is_directory(status)) return;
  const auto [real, is_new] = open_folders.insert(fs::canonical(path, error));
  if (!is_new) return;
  AddEmptyFolder(PlaceOf(path));
  for (fs::directory_iterator next(path, error), end; next != end; next.increment(error)) {
    AddWithin(next->path(), open_folders);
  }
  if (error) ThrowIfError(BadArgument("cannot send ", path.string(), ": ", error.message()));
  open_folders.erase(real);
}

void Shipment::AddFile(const fs::path& local, const fs::path& place, bool executable) {
  files_.insert_or_assign(place, File{local, executable});
}

void Shipment::Ask(Session& session) {
  static std::atomic<uint64_t> files_sent = 0;
  for (auto& [place, file] : files_) {
    if (file.answer != nullptr) continue;
    v1::PutFile& put = *file.put.mutable_put_file();
    put.set_name(Cat("program-file-", files_sent++));
    put.mutable_content()->set_sha256(
        Sha256().Add(ValueOrThrow(Mapping::OfFile(file.local)).view()).Finish());
    put.mutable_content()->set_cached(true);
    file.answer = Put(*client::ConnectionOf(session), file.put);
  }
}

Future Shipment::Send(Session& session, const Module& programs) {
  Ask(session);
  Connection& connection = *client::ConnectionOf(session);
  std::vector<List> entries;
  for (auto& [place, file] : files_) {
    entries.push_back(List::Of({file.put.put_file().name(), place, file.executable}));
    const absl::Status cached = connection.Wait(*file.answer, client::UnseenErrors::Scope::kNone);
    if (!absl::IsNotFound(cached)) {
      ThrowIfError(cached);
      continue;
    }
    file.put.mutable_put_file()->mutable_content()->set_cached(false);
    file.answer = Put(connection, file.put, ValueOrThrow(Mapping::OfFile(file.local)).view());
  }
  return session.Submit(programs["prepare"], std::vector(folders_.begin(), folders_.end()),
                        entries);
}

void Shipment::ThrowIfRefused(Session& session) const {
  for (const auto& [place, file] : files_) {
    ThrowIfError(
        client::ConnectionOf(session)->Wait(*file.answer, client::UnseenErrors::Scope::kNone));
  }
}

}  // namespace farcall::run
