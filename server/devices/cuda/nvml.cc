#include "server/devices/cuda/nvml.h"

#include <nvml.h>

#include "absl/strings/str_join.h"
#include "server/plugin/runtime_library.h"

namespace farcall::server::cuda {
namespace {

struct Nvml {
  bool Open() {
    const RuntimeLibrary library = RuntimeLibrary::Open("libnvidia-ml.so.1", RTLD_LOCAL);
    decltype(&nvmlInit_v2) start = nullptr;
    return library.handle != nullptr && library.Find("nvmlInit_v2", start) &&
           library.Find("nvmlDeviceGetHandleByPciBusId_v2", find) &&
           library.Find("nvmlDeviceGetClockInfo", clock) &&
           library.Find("nvmlDeviceGetTemperature", temperature) &&
           library.Find("nvmlDeviceGetCurrentClocksThrottleReasons", throttling) &&
           start() == NVML_SUCCESS;
  }

  decltype(&nvmlDeviceGetHandleByPciBusId_v2) find = nullptr;
  decltype(&nvmlDeviceGetClockInfo) clock = nullptr;
  decltype(&nvmlDeviceGetTemperature) temperature = nullptr;
  decltype(&nvmlDeviceGetCurrentClocksThrottleReasons) throttling = nullptr;
};

// The reasons that are left out are idleness and the owner's own settings.
std::optional<std::string> NameThrottling(uint64_t reasons) {
  constexpr std::pair<uint64_t, const char*> kNames[] = {
      {nvmlClocksThrottleReasonSwPowerCap | nvmlClocksThrottleReasonHwPowerBrakeSlowdown, "power"},
      {nvmlClocksThrottleReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown,
       "heat"},
      {nvmlClocksThrottleReasonHwSlowdown, "a hardware slowdown"}};
  std::vector<std::string> names;
  for (const auto& [bits, name] : kNames) {
    if ((reasons & bits) != 0) names.emplace_back(name);
  }
  if (names.empty()) return std::nullopt;
  return absl::StrJoin(names, " and ");
}

}  // namespace

Sensors ReadNvml(const char* pci_bus_id) {
  static Nvml nvml;
  static const bool opened = nvml.Open();
  nvmlDevice_t device = nullptr;
  if (!opened || nvml.find(pci_bus_id, &device) != NVML_SUCCESS) return {};

  Sensors sensors;
  unsigned reading = 0;
  if (nvml.clock(device, NVML_CLOCK_SM, &reading) == NVML_SUCCESS) {
    sensors.frequency_hz = reading * 1e6;
  }
  if (nvml.clock(device, NVML_CLOCK_MEM, &reading) == NVML_SUCCESS) {
    sensors.memory_frequency_hz = reading * 1e6;
  }
  if (nvml.temperature(device, NVML_TEMPERATURE_GPU, &reading) == NVML_SUCCESS) {
    sensors.temperature_c = reading;
  }
  if (unsigned long long reasons = 0; nvml.throttling(device, &reasons) == NVML_SUCCESS) {
    sensors.throttling = NameThrottling(reasons);
  }
  return sensors;
}

}  // namespace farcall::server::cuda
