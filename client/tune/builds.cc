#include "client/tune/builds.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "client/session/connection.h"
#include "client/workload/sides.h"

namespace farcall::tune {
namespace {

constexpr std::chrono::milliseconds kTick(100);

}  // namespace

Build BuildOne(Session& session, const Workload& job) {
  // A static function is then built now, and not when it is looked up to be measured.
  ModuleSpec module = workload::WithSteps(job.module, job.function, job.options);
  std::vector<std::string>& names = module.build.functions;
  if (std::ranges::count(names, job.function) == 0) names.push_back(job.function);
  Build build = Catch([&] { return workload::BuildModule(session, module, DeviceOf(job)); });
  if (!build.ok() && KindOf(build.status()) != ErrorKind::kBadModule) ThrowIfError(build.status());
  return build;
}

Builds::Builds(int jobs)
    : jobs_(jobs != 0 ? jobs : std::max(1U, std::thread::hardware_concurrency())) {}

void Builds::Add(Session& session, const std::vector<Workload>& workloads,
                 const std::function<void()>& tick) {
  std::vector<const Workload*> lacking;
  std::set<Key> seen;
  for (const Workload& job : workloads) {
    if (!builds_.contains(KeyOf(job)) && seen.insert(KeyOf(job)).second) lacking.push_back(&job);
  }
  std::vector<std::unique_ptr<const Build>> made(lacking.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    const absl::Cleanup stop_others = [&] { next = lacking.size(); };
    for (size_t i = next++; i < lacking.size(); i = next++) {
      made[i] = std::make_unique<Build>(BuildOne(session, *lacking[i]));
    }
  };
  std::vector<std::future<void>> threads;  // Destroying one joins it.
  const absl::Cleanup stop = [&] { next = lacking.size(); };
  while (threads.size() < std::min(jobs_, lacking.size())) {
    threads.push_back(std::async(std::launch::async, work));
  }
  for (std::future<void>& thread : threads) {
    while (thread.wait_for(kTick) != std::future_status::ready) {
      workload::StopIfInterrupted(session);
      tick();
    }
    // Ctrl-C reaches the compilers too, and their failure is then no fault of the candidates.
    workload::StopIfInterrupted(session);
    thread.get();
  }
  for (size_t i = 0; i < lacking.size(); ++i) {
    const Build& build = *(builds_[KeyOf(*lacking[i])] = std::move(made[i]));
    // The others' warnings would mostly be the same again.
    if (has_warned_ || !build.ok() || build->library == nullptr) continue;
    client::ConnectionOf(session)->PrintMessage(build->library->warnings);
    has_warned_ = !build->library->warnings.empty();
  }
}

void Builds::KeepOnly(const std::vector<Workload>& workloads) {
  std::erase_if(builds_, [&](const auto& entry) {
    return std::ranges::count(workloads, entry.first, KeyOf) == 0;
  });
}

}  // namespace farcall::tune
