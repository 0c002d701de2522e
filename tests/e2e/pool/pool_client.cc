// Uses a pool through the installed C++ headers, and prints what came of each job.
//
//   pool_client MODULE_FOLDER JOB...
//
// A job is a number to echo, "crash", "throw", or "wait": that one prints its device's address, and
// hangs the first time that it runs.
#include <farcall/pool.h>

#include <atomic>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  const std::filesystem::path modules = argv[1];
  const std::vector<std::string> jobs(argv + 2, argv + argc);
  const farcall::Pool pool("lab", {.insecure = true});
  std::cout << pool.Status().devices.size() << " devices, of " << pool.Acquire().labels().at("arch")
            << std::endl;

  std::atomic<int> runs = 0;
  std::atomic<bool> has_waited = false;
  const auto run = [&](farcall::PooledSession& session, const std::string& job) {
    ++runs;
    if (job == "throw") throw std::runtime_error("the client's own");
    if (job == "crash") session.Load(modules / "faults.so")["aborts"]();
    if (job == "wait" && !has_waited.exchange(true)) {
      std::cout << session.labels().at("address") << std::endl;
      session.Load(modules / "fixtures.so")["sleep_ms"](100'000);
    }
    return session.Find("builtin")["echo"](job).As<std::string>();
  };
  for (std::future<std::string>& result : pool.Map(run, jobs)) {
    try {
      std::cout << result.get() << "\n";
    } catch (const farcall::Error& error) {
      std::cout << (error.kind() == farcall::ErrorKind::kCrashed ? "crashed" : error.what())
                << "\n";
    } catch (const std::runtime_error& error) {
      std::cout << error.what() << "\n";
    }
  }
  std::cout << runs << " runs\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
