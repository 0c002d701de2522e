#include "server/gateway/bench/conditions.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "common/value/status.h"

namespace farcall::server {
namespace {

template <typename T>
std::optional<T> ReadWord(const std::string& path) {
  T word;
  if (std::ifstream(path) >> word) return word;
  return std::nullopt;
}

// The hottest zone that is the processor's. Others may be a battery or a radio.
std::optional<double> Temperature(const std::string& sysfs) {
  std::optional<double> hottest;
  for (int zone = 0;; ++zone) {
    const std::string folder = Cat(sysfs, "/class/thermal/thermal_zone", zone);
    const auto type = ReadWord<std::string>(folder + "/type");
    if (!type) return hottest;
    const auto has = [&](const char* part) { return type->find(part) != std::string::npos; };
    if (!has("cpu") && !has("CPU") && !has("soc") && !has("pkg")) continue;
    if (const auto thousandths = ReadWord<double>(folder + "/temp")) {
      hottest = std::max(hottest.value_or(*thousandths / 1000), *thousandths / 1000);
    }
  }
}

}  // namespace

std::optional<CpuTimes> CpuTimes::Read() {
  enum { kUser, kNice, kSystem, kIdle, kIoWait, kIrq, kSoftIrq, kSteal, kCount };
  std::array<double, kCount> ticks = {};
  std::ifstream file("/proc/stat");
  std::string label;
  file >> label;
  for (double& count : ticks) file >> count;
  if (!file) return std::nullopt;
  const double tick_ns = 1e9 / static_cast<double>(sysconf(_SC_CLK_TCK));
  const double busy = ticks[kUser] + ticks[kNice] + ticks[kSystem] + ticks[kIrq] + ticks[kSoftIrq];
  return CpuTimes{.total = (busy + ticks[kIdle] + ticks[kIoWait] + ticks[kSteal]) * tick_ns,
                  .busy = busy * tick_ns,
                  .steal = ticks[kSteal] * tick_ns};
}

void CpuTimes::AddSpan(const CpuTimes& begin, const CpuTimes& end) {
  total += end.total - begin.total;
  busy += end.busy - begin.busy;
  steal += end.steal - begin.steal;
}

void ReadSensors(const std::string& sysfs, int cpu, v1::Conditions& conditions) {
  const std::string folder = Cat(sysfs, "/devices/system/cpu/cpu", cpu, "/cpufreq/");
  if (const auto governor = ReadWord<std::string>(folder + "scaling_governor")) {
    conditions.set_governor(*governor);
  }
  if (const auto kilohertz = ReadWord<double>(folder + "scaling_cur_freq")) {
    conditions.set_frequency_hz(*kilohertz * 1000);
  }
  if (const auto temperature = Temperature(sysfs)) conditions.set_temperature_c(*temperature);
}

}  // namespace farcall::server
