#include "server/worker/machine.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#include <gnu/libc-version.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/wire/codec.h"
#include "server/devices/cpu.h"
#include "server/devices/registry.h"

namespace farcall::server {
namespace {

// Not what uname says, since a 64-bit kernel also runs 32-bit programs.
#if defined(__x86_64__)
constexpr std::string_view kTriple = "x86_64-linux-gnu";
#elif defined(__aarch64__)
constexpr std::string_view kTriple = "aarch64-linux-gnu";
#elif defined(__ARM_PCS_VFP)
constexpr std::string_view kTriple = "arm-linux-gnueabihf";
#elif defined(__riscv) && __riscv_xlen == 64
constexpr std::string_view kTriple = "riscv64-linux-gnu";
#endif

void AddCpuFeatures(v1::Target* target) {
#if defined(__x86_64__)
  // The builtin takes only literals.
#define FARCALL_FEATURE(name) std::pair<const char*, bool>(name, __builtin_cpu_supports(name))
  for (const auto& [name, present] :
       {FARCALL_FEATURE("sse3"),         FARCALL_FEATURE("ssse3"),
        FARCALL_FEATURE("sse4.1"),       FARCALL_FEATURE("sse4.2"),
        FARCALL_FEATURE("popcnt"),       FARCALL_FEATURE("aes"),
        FARCALL_FEATURE("pclmul"),       FARCALL_FEATURE("avx"),
        FARCALL_FEATURE("avx2"),         FARCALL_FEATURE("fma"),
        FARCALL_FEATURE("bmi"),          FARCALL_FEATURE("bmi2"),
#ifndef __clang__
        FARCALL_FEATURE("f16c"),         FARCALL_FEATURE("lzcnt"),
        FARCALL_FEATURE("avxvnni"),      FARCALL_FEATURE("movbe"),
        FARCALL_FEATURE("adx"),          FARCALL_FEATURE("rdrnd"),
        FARCALL_FEATURE("rdseed"),       FARCALL_FEATURE("prfchw"),
        FARCALL_FEATURE("clflushopt"),   FARCALL_FEATURE("clwb"),
        FARCALL_FEATURE("sha"),          FARCALL_FEATURE("vaes"),
        FARCALL_FEATURE("avx512fp16"),   FARCALL_FEATURE("amx-tile"),
        FARCALL_FEATURE("amx-int8"),     FARCALL_FEATURE("amx-bf16"),
#endif
        FARCALL_FEATURE("avx512f"),      FARCALL_FEATURE("avx512vl"),
        FARCALL_FEATURE("avx512bw"),     FARCALL_FEATURE("avx512dq"),
        FARCALL_FEATURE("avx512cd"),     FARCALL_FEATURE("avx512vbmi"),
        FARCALL_FEATURE("avx512vnni"),   FARCALL_FEATURE("avx512bf16"),
        FARCALL_FEATURE("avx512ifma"),   FARCALL_FEATURE("avx512vbmi2"),
        FARCALL_FEATURE("avx512bitalg"), FARCALL_FEATURE("avx512vpopcntdq"),
        FARCALL_FEATURE("gfni"),         FARCALL_FEATURE("vpclmulqdq"),
        FARCALL_FEATURE("sse4a")}) {
    if (present) target->add_cpu_features(name);
  }
#elif defined(__aarch64__)
  // An extension needs all of its bits.
  const auto add = [&](const char* name, uint64_t word, uint64_t bits) {
    if ((getauxval(word) & bits) == bits) target->add_cpu_features(name);
  };
  add("crc", AT_HWCAP, HWCAP_CRC32);
  add("lse", AT_HWCAP, HWCAP_ATOMICS);
  add("aes", AT_HWCAP, HWCAP_AES | HWCAP_PMULL);
  add("sha2", AT_HWCAP, HWCAP_SHA1 | HWCAP_SHA2);
  add("fp16", AT_HWCAP, HWCAP_FPHP | HWCAP_ASIMDHP);
  add("fp16fml", AT_HWCAP, HWCAP_ASIMDFHM);
  add("dotprod", AT_HWCAP, HWCAP_ASIMDDP);
  add("sve", AT_HWCAP, HWCAP_SVE);
  add("sve2", AT_HWCAP2, HWCAP2_SVE2);
  add("i8mm", AT_HWCAP2, HWCAP2_I8MM);
  add("bf16", AT_HWCAP2, HWCAP2_BF16);
#elif defined(__arm__)
  const uint32_t present = getauxval(AT_HWCAP);
  if ((present & HWCAP_ARM_NEON) != 0) target->add_cpu_features("neon");
  if ((present & HWCAP_ARM_VFPv4) != 0) target->add_cpu_features("vfpv4");
  if ((present & HWCAP_ARM_IDIVA) != 0) target->add_cpu_features("idiv");
#elif defined(__riscv)
  // riscv_hwprobe, of Linux 6.4. Some older kernels have a "v" in AT_HWCAP for a draft of that
  // extension, which compilers do not emit.
  constexpr int kProbeCall = 258;
  constexpr int64_t kExtensionsKey = 4;
  int64_t probe[] = {kExtensionsKey, 0};
  if (syscall(kProbeCall, probe, 1, 0, nullptr, 0) != 0) return;
  for (const auto& [name, bit] : {std::pair("v", 2), {"zba", 3}, {"zbb", 4}, {"zbs", 5}}) {
    if ((probe[1] >> bit & 1) != 0) target->add_cpu_features(name);
  }
#endif
}

// The CPU's model as compilers name it in -mtune, or empty if that is not known.
std::string TuningName([[maybe_unused]] const std::string& cpu_name) {
#if defined(__x86_64__)
  // The builtin knows only the models that are older than the compiler, so AMD's go by family.
  if (unsigned id = 0, unused = 0;
      __builtin_cpu_is("amd") && __get_cpuid(1, &id, &unused, &unused, &unused)) {
    const unsigned family = (id >> 8 & 0xf) + (id >> 20 & 0xff);
    if (family == 0x17) return __builtin_cpu_is("znver1") ? "znver1" : "znver2";
    if (family == 0x19) return __builtin_cpu_supports("avx512f") ? "znver4" : "znver3";
    return family >= 0x1a ? "znver5" : "";
  }
#define FARCALL_MODEL(name) std::pair<const char*, bool>(name, __builtin_cpu_is(name))
  for (const auto& [name, is_this] :
       {FARCALL_MODEL("haswell"), FARCALL_MODEL("broadwell"), FARCALL_MODEL("skylake"),
        FARCALL_MODEL("skylake-avx512"), FARCALL_MODEL("cascadelake"), FARCALL_MODEL("cooperlake"),
        FARCALL_MODEL("icelake-client"), FARCALL_MODEL("icelake-server"),
        FARCALL_MODEL("tigerlake"), FARCALL_MODEL("rocketlake"), FARCALL_MODEL("alderlake"),
        FARCALL_MODEL("sapphirerapids"), FARCALL_MODEL("silvermont"), FARCALL_MODEL("goldmont"),
        FARCALL_MODEL("goldmont-plus"), FARCALL_MODEL("tremont")}) {
    if (is_this) return name;
  }
  return "";
#else
  // An Arm chip's name lists its cores in the order of their names, which puts the fastest last.
  std::string core;
  for (const absl::string_view word : absl::StrSplit(cpu_name, absl::ByAnyChar(" ,()"))) {
    if (absl::StartsWith(word, "Cortex-") || absl::StartsWith(word, "Neoverse-")) {
      core = absl::AsciiStrToLower(word);
    }
  }
  return core;
#endif
}

// qemu and valgrind answer for /proc/self/exe with the program that they run, but leave the same
// link of its main thread alone.
bool IsEmulated() {
  std::error_code error;
  const auto claimed = std::filesystem::read_symlink("/proc/self/exe", error);
  const auto real = std::filesystem::read_symlink(Cat("/proc/self/task/", getpid(), "/exe"), error);
  return !error && claimed != real;
}

void Describe(const Device& device, DLDevice place, v1::DeviceInfo* out) {
  const DeviceFacts facts = device.Describe();
  wire::Encode(place, out->mutable_device());
  out->set_name(absl::Utf8SafeCEscape(facts.name));
  out->set_memory_bytes(facts.memory_bytes);
  out->set_cores(facts.cores);
  out->set_architecture(facts.architecture);
}

}  // namespace

void DescribeMachine(v1::ServerInfo* info) {
  utsname system = {};
  uname(&system);
  v1::Target* target = info->mutable_target();
  target->set_triple(Cat(kTriple));
  target->set_libc(Cat("glibc ", gnu_get_libc_version()));
  target->set_emulated(IsEmulated());
  AddCpuFeatures(target);
  Describe(Cpu(), kCpu, info->mutable_cpu());
  if (target->emulated()) info->mutable_cpu()->set_name(Cat("emulated ", system.machine));
  info->mutable_cpu()->set_architecture(TuningName(info->cpu().name()));
}

void ListAccelerators(v1::DeviceList* list) {
  for (const DLDeviceType type : {kDLCUDA, kDLOpenCL}) {
    int number = 0;
    for (const Accelerator* device : AcceleratorsOf(type).value_or(std::vector<Accelerator*>())) {
      Describe(*device, {type, number++}, list->add_devices());
    }
  }
}

}  // namespace farcall::server
