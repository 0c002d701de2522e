#include "server/gateway/session/session_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "absl/strings/escaping.h"
#include "common/wire/sha256.h"

namespace farcall::server {
namespace {

namespace fs = std::filesystem;

absl::Status CheckName(const std::string& name) {
  if (name.empty() || name == "." || name == ".." || name.size() > NAME_MAX ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    return BadArgument("'", absl::CEscape(name.substr(0, NAME_MAX)),
                       "' is not a file name: it must have 1 to 255 bytes, and no '/'");
  }
  return absl::OkStatus();
}

absl::Status NoFile(const std::string& name) {
  return Failure(ErrorKind::kNotFound, "the session's folder has no file '", name, "'");
}

}  // namespace

fs::path SessionFiles::PathOfBlob(const std::string& digest) const {
  return executor_.own_folder() / absl::BytesToHexString(digest);
}

absl::StatusOr<fs::path> SessionFiles::PathOfFile(const std::string& name) const {
  FARCALL_RETURN_IF_ERROR(CheckName(name));
  return executor_.files_folder() / name;
}

absl::Status SessionFiles::CheckRoom(uint64_t size) {
  const uint64_t limit = gateway_.config().max_disk;
  const auto used = [this] { return blob_bytes_ + file_bytes_; };
  const auto fits = [&] { return size <= limit - std::min(used(), limit); };
  if (fits()) return absl::OkStatus();
  // A worker may have removed files, or moved them, as it does a program's. The monitor counts what
  // it has kept.
  std::erase_if(file_sizes_, [this](const auto& file) {
    std::error_code ignored;
    const bool is_gone =
        fs::symlink_status(executor_.files_folder() / file.first, ignored).type() ==
        fs::file_type::not_found;
    if (is_gone) file_bytes_ -= file.second;
    return is_gone;
  });
  if (fits()) return absl::OkStatus();
  return Failure(ErrorKind::kOverQuota, "a file of ", size, " bytes does not fit: a session may ",
                 "upload ", limit, " (--max-disk), and this one holds ", used());
}

std::shared_ptr<SessionFiles::Blob> SessionFiles::Keep(const std::string& digest, uint64_t size) {
  blob_bytes_ += size;
  std::shared_ptr<Blob> blob(new Blob{PathOfBlob(digest), size}, [this, digest](Blob* dead) {
    unlink(dead->path.c_str());
    blob_bytes_ -= dead->size;
    blobs_.erase(digest);
    delete dead;
  });
  blobs_[digest] = blob;
  return blob;
}

absl::StatusOr<std::shared_ptr<SessionFiles::Blob>> SessionFiles::Write(
    const OperationData& data, const std::string& expected_digest) {
  const uint64_t size = data.size;
  FARCALL_RETURN_IF_ERROR(CheckRoom(size));
  gateway_.cache().FreeDiskFor(size);
  FARCALL_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(executor_.own_folder()));
  Sha256 hash;
  absl::Status written;
  std::string piece;
  FARCALL_RETURN_IF_ERROR(data.read([&](std::string_view shared) {
    piece = shared;  // Or the cache could get other bytes than were hashed.
    hash.Add(piece);
    if (written.ok()) written = file.Append(piece);
  }));
  FARCALL_RETURN_IF_ERROR(WithContext(written, "the server's disk"));
  const std::string digest = hash.Finish();
  if (!expected_digest.empty() && digest != expected_digest) {
    return BadArgument("the data does not match its SHA-256; did the file change as it was sent?");
  }
  if (const auto held = blobs_.find(digest); held != blobs_.end()) return held->second.lock();
  FARCALL_RETURN_IF_ERROR(file.Commit(PathOfBlob(digest)));
  gateway_.cache().Store(caller_.credential, digest, PathOfBlob(digest), size);
  return Keep(digest, size);
}

absl::StatusOr<std::shared_ptr<SessionFiles::Blob>> SessionFiles::Receive(
    const v1::Content& content, const OperationData& data) {
  FARCALL_RETURN_IF_ERROR(executor_.CheckFolders());
  const std::string& digest = content.sha256();
  if (digest.size() != Sha256::kSize && (content.cached() || !digest.empty())) {
    return BadArgument("a SHA-256 has 32 bytes, but this has ", digest.size());
  }
  if (!content.cached()) return Write(data, digest);
  if (const auto held = blobs_.find(digest); held != blobs_.end()) return held->second.lock();
  const bool hit = gateway_.cache().Fetch(caller_.credential, digest, PathOfBlob(digest));
  (hit ? gateway_.metrics().cache_hits : gateway_.metrics().cache_misses).Add();
  if (!hit) {
    return Failure(ErrorKind::kNotFound, "the cache has nothing with that SHA-256; send the data");
  }
  std::error_code ignored;
  const uint64_t size = fs::file_size(PathOfBlob(digest), ignored);
  const absl::Status room = CheckRoom(size);
  std::shared_ptr<Blob> blob = Keep(digest, size);
  FARCALL_RETURN_IF_ERROR(room);
  return blob;
}

absl::StatusOr<ModuleSource> SessionFiles::FindRegistered(const std::string& name) {
  if (const auto known = registered_.find(name); known != registered_.end()) return known->second;
  FARCALL_ASSIGN_OR_RETURN(ModuleSource source, gateway_.FindRegistered(name));
  source.history->is_registered = true;
  // One that is not listed is a runtime's registry or runs programs, and so can run any code.
  const auto& listed = gateway_.info().modules();
  if (!caller_.preloaded_only || std::ranges::count(listed, name) != 0) {
    return registered_[name] = std::move(source);
  }
  return Failure(ErrorKind::kRefused, "the token '", caller_.name,
                 "' is limited to preloaded modules, and '", name, "' is not one");
}

absl::StatusOr<ModuleSource> SessionFiles::ResolveModule(const v1::Load& load,
                                                         const OperationData& data) {
  if (load.has_registered()) {
    // A client that asks again for a module whose state was lost gets it afresh.
    std::erase_if(registered_, [&](const auto& entry) {
      return entry.first == load.registered() && entry.second.history->cause_of_loss;
    });
    return FindRegistered(load.registered());
  }
  if (load.has_device_path()) return gateway_.FindOnDevice(load.device_path());
  std::string name = load.has_file() ? load.file() : load.name();
  if (name.empty()) name = "module";
  FARCALL_RETURN_IF_ERROR(CheckName(name));
  std::shared_ptr<Blob> blob;
  if (load.has_content()) {
    FARCALL_ASSIGN_OR_RETURN(blob, Receive(load.content(), data));
  } else if (load.has_file()) {
    // A copy, so that the module is still the same when a new worker loads it.
    FARCALL_ASSIGN_OR_RETURN(const InputFile file, Open(name));
    const auto pieces = [&](wire::DataSink sink) {
      return ForEachPiece(file,
                          [&](std::string_view piece) { return sink(piece), absl::OkStatus(); });
    };
    FARCALL_ASSIGN_OR_RETURN(blob, Write({file.size, pieces}, ""));
  } else {
    return BadArgument("a Load must say what to load");
  }
  return ModuleSource{name, blob->path, blob, blob->path.filename()};
}

void SessionFiles::Publish(const ModuleSource& source) {
  std::erase_if(modules_, [](const auto& entry) { return entry.second.history.expired(); });
  Published published = {source, source.lease, source.history};
  published.source.lease = nullptr;
  published.source.history = nullptr;
  if (!source.history->is_registered) modules_.insert_or_assign(source.name, published);
  if (!source.history->soname.empty()) modules_.insert_or_assign(source.history->soname, published);
}

absl::StatusOr<ModuleSource> SessionFiles::FindModule(const std::string& name) {
  const auto found = modules_.find(name);
  if (found == modules_.end() || found->second.history.expired()) return FindRegistered(name);
  ModuleSource source = found->second.source;
  source.lease = found->second.lease.lock();
  source.history = found->second.history.lock();
  return source;
}

absl::Status SessionFiles::Put(const v1::PutFile& put, const OperationData& data) {
  FARCALL_ASSIGN_OR_RETURN(const fs::path path, PathOfFile(put.name()));
  FARCALL_ASSIGN_OR_RETURN(const std::shared_ptr<Blob> blob, Receive(put.content(), data));
  // A blob that is held for this alone has been counted, and goes when the copy has been made.
  if (blob.use_count() > 1) FARCALL_RETURN_IF_ERROR(CheckRoom(blob->size));
  // A copy, because the session's code may write to it.
  FARCALL_ASSIGN_OR_RETURN(const InputFile source, InputFile::Open(blob->path));
  gateway_.cache().FreeDiskFor(blob->size);
  FARCALL_ASSIGN_OR_RETURN(OutputFile copy, OutputFile::Create(executor_.own_folder()));
  FARCALL_RETURN_IF_ERROR(
      WithContext(ForEachPiece(source, [&](std::string_view piece) { return copy.Append(piece); }),
                  "the server's disk"));
  FARCALL_RETURN_IF_ERROR(copy.Commit(path));
  file_bytes_ += blob->size - std::exchange(file_sizes_[put.name()], blob->size);
  return absl::OkStatus();
}

absl::StatusOr<InputFile> SessionFiles::Open(const std::string& name) const {
  FARCALL_ASSIGN_OR_RETURN(const fs::path path, PathOfFile(name));
  absl::StatusOr<InputFile> file = InputFile::Open(path, O_NOFOLLOW);
  if (absl::IsNotFound(file.status())) return NoFile(name);
  if (absl::IsInvalidArgument(file.status())) {
    return BadArgument("'", name,
                       "' in the session's folder is not a regular file that can be read");
  }
  return file;
}

absl::StatusOr<v1::FileList> SessionFiles::List() const {
  // With names of 255 bytes, this many still fit in a message.
  constexpr size_t kMostFiles = 10'000;
  std::map<std::string, uint64_t> sizes;
  std::error_code error;
  for (fs::directory_iterator next(executor_.files_folder(), error), end; next != end;
       next.increment(error)) {
    if (!fs::is_regular_file(next->symlink_status(error))) continue;
    sizes[next->path().filename()] = next->file_size(error);
    if (sizes.size() > kMostFiles) {
      return Failure(ErrorKind::kOverQuota, "the session's folder has more than ", kMostFiles,
                     " files, too many to list");
    }
  }
  v1::FileList list;
  for (const auto& [name, size] : sizes) {
    v1::FileList::File* file = list.add_files();
    file->set_name(name);
    file->set_size(size);
  }
  return list;
}

absl::Status SessionFiles::Remove(const std::string& name) {
  FARCALL_ASSIGN_OR_RETURN(const fs::path path, PathOfFile(name));
  if (unlink(path.c_str()) != 0) {
    return errno == ENOENT ? NoFile(name) : ErrnoFailure(Cat("cannot remove '", name, "'"));
  }
  if (auto put = file_sizes_.extract(name)) file_bytes_ -= put.mapped();
  return absl::OkStatus();
}

}  // namespace farcall::server
