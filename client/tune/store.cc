#include "client/tune/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>

#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "client/workload/refuse.h"
#include "common/wire/sha256.h"

namespace farcall::tune {
namespace {

namespace fs = std::filesystem;
using StoreJson = nlohmann::json;

// Adding a key does not change the version. Removing one, or changing its meaning, does.
constexpr int kStoreVersion = 1;
constexpr std::string_view kStoreFormat = "farcall.tune-store";
constexpr off_t kLargestStoreMib = 256;
constexpr int kDeepestLine = 4;

std::string LineOf(const StoreJson& json) {
  return json.dump(-1, ' ', false, StoreJson::error_handler_t::replace) + "\n";
}

std::string FirstLine() {
  return LineOf({{"format", kStoreFormat}, {"format_version", kStoreVersion}});
}

// `text` as it reads back, which differs if it is not UTF-8.
std::string AsStored(const std::string& text) { return StoreJson::parse(LineOf(text)); }

double PositiveAt(const StoreJson& json, const char* key) {
  const double number = json.at(key);
  if (!std::isfinite(number) || number < 0) Refuse(key, " is ", number);
  return number;
}

Trial ReadTrial(const StoreJson& json) {
  Trial trial = {.candidate = {.resumed = true}, .spent_ns = PositiveAt(json, "spent_ns")};
  TuneCandidate& candidate = trial.candidate;
  json.at("defines").get_to(candidate.defines);
  const std::string status = json.at("status");
  while (ToString(candidate.status) != status) {
    if (candidate.status == TuneCandidate::Status::kFailed) Refuse("its status is unknown");
    candidate.status = static_cast<TuneCandidate::Status>(static_cast<int>(candidate.status) + 1);
  }
  if (!trial.worked()) {
    candidate.message = json.at("message");
    return trial;
  }
  trial.cost = PositiveAt(json, "cost");
  candidate.median_ns = PositiveAt(json, "median_ns");
  if (json.contains("gflops")) candidate.gflops = PositiveAt(json, "gflops");
  if (json.contains("gbytes_per_s")) candidate.gbytes_per_s = PositiveAt(json, "gbytes_per_s");
  return trial;
}

std::string DigestOfFile(const fs::path& file) {
  const absl::StatusOr<Mapping> bytes = Mapping::OfFile(file);
  return bytes.ok() ? absl::BytesToHexString(Sha256().Add(bytes->view()).Finish()) : "";
}

}  // namespace

Store::Store(fs::path path)
    : path_(std::move(path)),
      file_(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666)) {
  const std::string name = path_.string();
  struct stat about = {};
  if (!file_.valid() || fstat(file_.get(), &about) != 0) {
    Refuse(ErrnoFailure(Cat("cannot open the store ", name)).message());
  }
  if (!S_ISREG(about.st_mode)) Refuse("the store ", name, " is not a regular file");
  if (about.st_size > kLargestStoreMib << 20) {
    Refuse(name, ": a store may take ", kLargestStoreMib, " MiB at most");
  }
  if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    Refuse("another run is using the store ", name);
  }
  Read(ValueOrThrow(ReadAll(file_)));
  const fs::path folder = fs::weakly_canonical(fs::absolute(path_)).parent_path();
  for (const auto& [file, digest] : files_) {
    if (DigestOfFile(folder / file) != digest) RefuseOther(Cat(file, " has changed"));
  }
}

void Store::Read(std::string_view text) {
  size_t whole = text.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  size_t number = 0;
  for (size_t end = 0; (end = text.find('\n', whole)) != std::string_view::npos; whole = end + 1) {
    const std::string_view line = text.substr(whole, end - whole);
    const bool is_first = ++number == 1;
    if (!is_first && line.find_first_not_of(" \r") == std::string_view::npos) continue;
    try {
      ReadLine(line, is_first);
    } catch (const std::exception& error) {
      if (is_first) throw;
      Refuse(path_.string(), ":", number, ": the store is damaged: ", error.what(),
             "; delete that line to keep the rest");
    }
  }
  // What follows the last whole line was cut off as it was written.
  if (number == 0 && !FirstLine().starts_with(text.substr(whole))) {
    Refuse(path_.string(), " is not a store of farcall tune; name a new file");
  }
  if (whole < text.size() && ftruncate(file_.get(), static_cast<off_t>(whole)) != 0) {
    ThrowIfError(ErrnoFailure(Cat("cannot write ", path_.string())));
  }
  if (number == 0) Append(FirstLine());
}

void Store::ReadLine(std::string_view line, bool is_first) {
  const auto is_shallow = [](int depth, auto, const auto&) { return depth <= kDeepestLine; };
  const StoreJson json = StoreJson::parse(line, is_shallow, /*allow_exceptions=*/false);
  if (is_first) {
    if (!json.contains("format") || json["format"] != kStoreFormat) {
      Refuse(path_.string(), " is not a store of farcall tune; name a new file");
    }
    if (const StoreJson version = json.value("format_version", StoreJson());
        version != kStoreVersion) {
      Refuse(path_.string(), " is a store of version ", version.dump(),
             ", but this farcall reads version ", kStoreVersion);
    }
  } else if (!json.is_object()) {
    Refuse("it is not a JSON object");
  } else if (json.contains("same")) {
    identity_.merge(json["same"].get<Identity>());
  } else if (json.contains("files")) {
    files_.merge(json["files"].get<Identity>());
  } else {
    trials_.push_back(ReadTrial(json));
  }
}

void Store::RefuseOther(const std::string& difference) const {
  Refuse("the store ", path_.string(), " is of another workload or device: ", difference,
         "; name a new file, or delete that one");
}

void Store::Require(const Identity& identity) {
  Identity added;
  for (const auto& [name, given] : identity) {
    const std::string value = AsStored(given);
    const auto [known, is_new] = identity_.emplace(name, value);
    if (is_new) added.emplace(name, value);
    if (known->second == value) continue;
    RefuseOther(Cat("its ", name, " was '", known->second, "', and is now '", value, "'"));
  }
  if (!added.empty()) pending_ += LineOf({{"same", added}});
}

void Store::RequireFiles(const std::vector<fs::path>& files) {
  const fs::path folder = fs::weakly_canonical(fs::absolute(path_)).parent_path();
  Identity added;
  for (const fs::path& file : files) {
    const std::string name = fs::proximate(file, folder).string();
    const std::string digest = DigestOfFile(file);
    const auto [known, is_new] = files_.emplace(name, digest);
    if (is_new) added.emplace(name, digest);
    if (known->second != digest) RefuseOther(Cat(name, " has changed"));
  }
  if (!added.empty()) pending_ += LineOf({{"files", added}});
}

void Store::Add(const Trial& trial) {
  const TuneCandidate& candidate = trial.candidate;
  StoreJson json = {{"defines", candidate.defines},
                    {"status", ToString(candidate.status)},
                    {"spent_ns", trial.spent_ns}};
  if (trial.worked()) {
    json["cost"] = trial.cost;
    json["median_ns"] = *candidate.median_ns;
    if (candidate.gflops) json["gflops"] = *candidate.gflops;
    if (candidate.gbytes_per_s) json["gbytes_per_s"] = *candidate.gbytes_per_s;
  } else {
    json["message"] = candidate.message;
  }
  Append(std::exchange(pending_, {}) + LineOf(json));
}

void Store::Append(const std::string& line) {
  const absl::Status status = WriteAll(file_.get(), line);
  if (!status.ok()) Refuse("cannot write the store ", path_.string(), ": ", status.message());
}

}  // namespace farcall::tune
