// What a pool keeps in etcd. docs/pools.md describes the format.
//
// Whoever can write to etcd can write these, so a record that is read has been checked as a flag
// would be, and one that fails counts as absent.
#ifndef FARCALL_COMMON_POOL_RECORDS_H_
#define FARCALL_COMMON_POOL_RECORDS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/value/status.h"

namespace farcall::pool {

using Labels = std::map<std::string, std::string>;

// Every device has these labels. Its owner may set all but the address.
inline constexpr char kAddressLabel[] = "address";
inline constexpr char kArchLabel[] = "arch";
inline constexpr char kModelLabel[] = "model";

inline constexpr size_t kMostAvoided = 64;

// The folders of one pool's keys. Each ends in '/'.
struct Folders {
  static absl::StatusOr<Folders> Of(const std::string& pool);

  std::string all;
  std::string devices;  // By address. Servers write them.
  std::string queue;    // By lease. Clients write them.
  std::string claims;   // By address. A client writes one, and the server erases it.
};

struct Device {
  static std::optional<Device> Parse(std::string_view address, std::string_view json);
  std::string ToJson() const;

  Labels labels;
  std::string holder;      // Empty if it is free.
  int64_t held_since = 0;  // Unix time, in seconds.
};

struct Ticket {
  static std::optional<Ticket> Parse(std::string_view json);
  std::string ToJson() const;

  bool Accepts(const std::string& address, const Labels& offered) const;

  std::string client;
  int priority = 0;
  Labels labels;
  std::set<std::string> avoid;  // Addresses.
  int64_t place = 0;            // The revision at which it joined. Zero means the key's creation.
};

// Exactly HOST:PORT, as wire::Address writes it: so no socket of this machine, and no ssh://.
bool IsDeviceAddress(std::string_view text);

bool HasLabels(const Labels& offered, const Labels& wanted);
absl::Status CheckLabels(const Labels& labels);
// From KEY=VALUE.
absl::StatusOr<Labels> ParseLabels(const std::vector<std::string>& texts);
// "arch=aarch64, rack=2"
std::string LabelText(const Labels& labels);

// Makes any text fit to be a name or a label's value.
std::string ToPrintable(std::string_view text);
std::string HostName();

}  // namespace farcall::pool

#endif  // FARCALL_COMMON_POOL_RECORDS_H_
