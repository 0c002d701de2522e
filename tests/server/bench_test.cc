// The parts of a benchmark that need no worker: the device's scheduler, and the sensors.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "common/posix/file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/gateway/bench/conditions.h"
#include "server/gateway/executor/device_scheduler.h"

namespace farcall::server {
namespace {

using namespace std::chrono_literals;

absl::Status Doze(Clock::time_point) {
  std::this_thread::sleep_for(1ms);
  return absl::OkStatus();
}

absl::Status GiveUp(Clock::time_point) { return absl::CancelledError(); }

TEST(DeviceScheduler, GivesTurnsInTheOrderAsked) {
  DeviceScheduler scheduler;
  DeviceScheduler::Participant holder(scheduler, [] {});
  ASSERT_TRUE(holder.Acquire(GiveUp).ok());
  std::vector<int> order;
  std::atomic<int> in_line = 0;
  std::vector<std::jthread> sessions;
  for (int i = 0; i < 6; ++i) {
    sessions.emplace_back([&, i] {
      DeviceScheduler::Participant participant(scheduler, [] {});
      bool counted = false;
      const absl::Status status = participant.Acquire([&](Clock::time_point until) {
        if (!std::exchange(counted, true)) ++in_line;
        return Doze(until);
      });
      if (status.ok()) order.push_back(i);
    });
    while (in_line <= i) std::this_thread::sleep_for(1ms);
  }
  holder.Release();
  // One that gives up its turn goes to the back.
  ASSERT_TRUE(holder.Acquire(Doze).ok());
  EXPECT_THAT(order, testing::ElementsAre(0, 1, 2, 3, 4, 5));
  holder.Release();
}

TEST(DeviceScheduler, ForgetsOneThatLeavesTheLineOrEnds) {
  DeviceScheduler scheduler;
  DeviceScheduler::Participant impatient(scheduler, [] {});
  DeviceScheduler::Participant next(scheduler, [] {});
  {
    DeviceScheduler::Participant holder(scheduler, [] {});
    ASSERT_TRUE(holder.Acquire(GiveUp).ok());
    EXPECT_FALSE(impatient.Acquire(GiveUp).ok());
    EXPECT_FALSE(next.Pass(GiveUp).ok());
  }
  EXPECT_TRUE(next.Acquire(GiveUp).ok());
}

TEST(DeviceScheduler, AlternatesWithAnotherServerOfTheMachine) {
  DeviceScheduler one;
  DeviceScheduler other;
  for (DeviceScheduler* each : {&one, &other}) each->ShareMachine(Cat("farcall-test-", getpid()));
  DeviceScheduler::Participant holder(one, [] {});
  DeviceScheduler::Participant waiter(other, [] {});
  ASSERT_TRUE(holder.Acquire(GiveUp).ok());
  EXPECT_FALSE(waiter.Acquire(GiveUp).ok());
  // One that has given up is in nobody's way.
  holder.Release();
  ASSERT_TRUE(holder.Acquire(GiveUp).ok());

  ASSERT_TRUE(waiter
                  .Acquire([&](Clock::time_point) {
                    EXPECT_EQ(waiter.OtherServerAhead(),
                              Cat("process ", getpid(), " of user ", geteuid()));
                    holder.Release();
                    EXPECT_FALSE(holder.Acquire(GiveUp).ok()) << "it went ahead of the waiter";
                    return absl::OkStatus();
                  })
                  .ok());
  EXPECT_FALSE(holder.Acquire(GiveUp).ok());
}

TEST(DeviceScheduler, StopsTheClocksOfAllButTheHolder) {
  DeviceScheduler scheduler;
  DeviceScheduler::Participant holder(scheduler, [] {});
  DeviceScheduler::Participant other(scheduler, [] {});
  ASSERT_TRUE(holder.Acquire(GiveUp).ok());
  std::this_thread::sleep_for(20ms);
  holder.Release();
  const Clock::time_point others = other.Now();
  const Clock::time_point real = Clock::now();
  EXPECT_GE(real - others, 20ms);
  EXPECT_GE(holder.Now(), real);
}

TEST(DeviceScheduler, HoldsUpOnlyThoseWhoUseTheAccelerator) {
  constexpr DLDevice kFirst = {kDLCUDA, 0};
  DeviceScheduler scheduler;
  DeviceScheduler::Participant holder(scheduler, [] {});
  DeviceScheduler::Participant other(scheduler, [] {});
  ASSERT_TRUE(holder.Acquire(GiveUp, kFirst).ok());
  EXPECT_TRUE(other.Pass(GiveUp).ok());
  EXPECT_FALSE(other.Acquire(GiveUp, kCpu).ok());  // It would stop the holder.
  EXPECT_TRUE(other.Acquire(GiveUp, {kDLCUDA, 1}).ok());
  EXPECT_TRUE(holder.holds());
  other.Release();
  other.Use(kFirst);
  EXPECT_FALSE(other.Pass(GiveUp).ok());
  holder.Release();
  EXPECT_TRUE(other.Pass(GiveUp).ok());
}

class Sensors : public testing::Test {
 protected:
  void Put(const std::string& name, const char* text) {
    std::filesystem::create_directories((sysfs_.path() / name).parent_path());
    std::ofstream(sysfs_.path() / name) << text << "\n";
  }

  v1::Conditions Read(int cpu) {
    v1::Conditions conditions;
    ReadSensors(sysfs_.path(), cpu, conditions);
    return conditions;
  }

  const TemporaryFolder sysfs_ = ValueOrThrow(TemporaryFolder::Create(testing::TempDir()));
};

TEST_F(Sensors, AreAbsentWhereTheKernelHasNone) {
  Put("class/thermal/thermal_zone0/type", "cpu-thermal");
  Put("devices/system/cpu/cpu0/cpufreq/scaling_cur_freq", "<unknown>");
  EXPECT_EQ(Read(0).ByteSizeLong(), 0);
}

TEST_F(Sensors, AreThoseOfTheCpuThatRan) {
  Put("devices/system/cpu/cpu0/cpufreq/scaling_cur_freq", "600000");
  Put("devices/system/cpu/cpu4/cpufreq/scaling_cur_freq", "2400000");
  Put("devices/system/cpu/cpu4/cpufreq/scaling_governor", "schedutil");
  Put("class/thermal/thermal_zone0/type", "battery");
  Put("class/thermal/thermal_zone0/temp", "90000");
  Put("class/thermal/thermal_zone1/type", "cpu-thermal");
  Put("class/thermal/thermal_zone1/temp", "51500");
  const v1::Conditions conditions = Read(4);
  EXPECT_EQ(conditions.governor(), "schedutil");
  EXPECT_EQ(conditions.frequency_hz(), 2.4e9);
  EXPECT_EQ(conditions.temperature_c(), 51.5);
}

}  // namespace
}  // namespace farcall::server
