#include "client/cli/pool.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cli/console.h"
#include "client/cli/json.h"
#include "client/workload/refuse.h"
#include "common/pool/records.h"

namespace farcall::cli {
namespace {

using PoolRow = std::array<std::string, 4>;

// Only the devices that match.
PoolStatus StatusOf(const PoolChoice& choice) {
  const Labels wanted = ValueOrThrow(pool::ParseLabels(choice.labels));
  PoolStatus status = Pool(choice.name, choice.options).Status();
  std::erase_if(status.devices, [&](const PoolStatus::Device& device) {
    return !pool::HasLabels(device.labels, wanted);
  });
  return status;
}

std::string PoolTable(const std::vector<PoolRow>& rows) {
  std::array<int, 4> widths = {};
  for (const PoolRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max<int>(widths[i], row[i].size());
  }
  std::string text;
  for (const PoolRow& row : rows) {
    absl::StrAppendFormat(&text, "%-*s  %-*s  %-*s  %s\n", widths[0], row[0], widths[1], row[1],
                          widths[2], row[2], row[3]);
  }
  return text;
}

std::string PoolText(PoolStatus status) {
  std::vector<PoolRow> devices = {{"device", "holder", "for", "labels"}};
  for (PoolStatus::Device& device : status.devices) {
    device.labels.erase(pool::kAddressLabel);
    const absl::Duration held = std::max(
        absl::Trunc(absl::Now() - absl::FromChrono(device.held_since), absl::Seconds(1)), {});
    const bool is_free = device.holder.empty();
    devices.push_back({device.address, is_free ? "(free)" : device.holder,
                       is_free ? "" : absl::FormatDuration(held), pool::LabelText(device.labels)});
  }
  std::vector<PoolRow> queue = {{"turn", "client", "priority", "wants"}};
  for (const PoolStatus::Waiter& waiter : status.queue) {
    queue.push_back({Cat(queue.size()), waiter.client, Cat(waiter.priority),
                     waiter.labels.empty() ? "any device" : pool::LabelText(waiter.labels)});
  }
  return Cat(status.devices.empty() ? "no devices\n" : PoolTable(devices), "\n",
             status.queue.empty() ? "nobody is waiting\n" : PoolTable(queue));
}

JsonFields PoolFields(const PoolStatus& status) {
  const auto map_of = [](const Labels& labels) {
    return Map::Of(JsonFields(labels.begin(), labels.end()));
  };
  std::vector<Map> devices;
  for (const PoolStatus::Device& device : status.devices) {
    JsonFields fields = {{"address", device.address},
                         {"labels", map_of(device.labels)},
                         {"holder", RetValue()},
                         {"held_since", RetValue()}};
    if (!device.holder.empty()) {
      fields["holder"] = device.holder;
      fields["held_since"] = absl::ToUnixSeconds(absl::FromChrono(device.held_since));
    }
    devices.push_back(Map::Of(std::move(fields)));
  }
  std::vector<Map> queue;
  queue.reserve(status.queue.size());
  for (const PoolStatus::Waiter& waiter : status.queue) {
    queue.push_back(Map::Of({{"client", waiter.client},
                             {"priority", waiter.priority},
                             {"labels", map_of(waiter.labels)}}));
  }
  return {{"devices", devices}, {"queue", queue}};
}

}  // namespace

PoolRequest RequestOf(const PoolChoice& choice) {
  return {.labels = ValueOrThrow(pool::ParseLabels(choice.labels)),
          .priority = choice.priority,
          .wait = choice.wait,
          .on_wait = [](std::string_view reason) { ShowStatus(Cat("waiting: ", reason)); }};
}

Session AcquireSession(const PoolChoice& choice, const SessionOptions& options) {
  PooledSession session = Pool(choice.name, choice.options).Acquire(RequestOf(choice), options);
  PrintNote(Cat("using ", session.labels().at(pool::kAddressLabel)));
  return session;
}

std::vector<std::string> MatchingDevices(const PoolChoice& choice) {
  if (choice.name.empty()) Refuse("--all needs --pool");
  std::vector<std::string> addresses;
  for (PoolStatus::Device& device : StatusOf(choice).devices) {
    addresses.push_back(std::move(device.address));
  }
  if (!addresses.empty()) return addresses;
  throw Error(ErrorKind::kUnavailable, Cat("the pool '", choice.name, "' has no device",
                                           choice.labels.empty() ? "" : " with those labels"));
}

CommonOptions OnDevice(CommonOptions common, const std::string& address) {
  common.pool.labels = {Cat(pool::kAddressLabel, "=", address)};
  return common;
}

ExitStatus RunPool(const PoolChoice& choice, bool json) {
  const PoolStatus status = StatusOf(choice);
  json ? PrintJson(PoolFields(status)) : PrintResult(PoolText(status));
  return kExitDone;
}

}  // namespace farcall::cli
