#include "server/call/process_settings.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <tuple>

namespace farcall::server {
namespace {

// One loaded OpenMP runtime, such as GCC's or LLVM's.
struct OpenMpRuntime {
  // False if `library` has none.
  bool Find(void* library) {
    const auto find = [library]<typename Function>(const char* name, Function*& function) {
      return (function = reinterpret_cast<Function*>(dlsym(library, name))) != nullptr;
    };
    find("omp_pause_resource_all", pause);  // It is new in OpenMP 5.
    return find("omp_get_max_threads", get_threads) && find("omp_set_num_threads", set_threads) &&
           find("omp_get_dynamic", get_dynamic) && find("omp_set_dynamic", set_dynamic) &&
           find("omp_get_max_active_levels", get_levels) &&
           find("omp_set_max_active_levels", set_levels) &&
           find("omp_get_schedule", get_schedule) && find("omp_set_schedule", set_schedule);
  }

  OpenMpSettings Read() const {
    OpenMpSettings settings = {get_threads(), get_dynamic(), get_levels()};
    get_schedule(&settings.schedule, &settings.chunk);
    return settings;
  }

  void Apply(const OpenMpSettings& settings) const {
    set_threads(settings.threads);
    set_dynamic(settings.dynamic);
    set_levels(settings.max_active_levels);
    set_schedule(settings.schedule, settings.chunk);
  }

  int (*get_threads)();
  void (*set_threads)(int);
  int (*get_dynamic)();
  void (*set_dynamic)(int);
  int (*get_levels)();
  void (*set_levels)(int);
  void (*get_schedule)(int*, int*);
  void (*set_schedule)(int, int);
  int (*pause)(int);
  OpenMpSettings defaults;
};

std::vector<OpenMpRuntime>& OpenMpRuntimes() {
  static auto* const runtimes = new std::vector<OpenMpRuntime>;
  return *runtimes;
}

// `settings` may have been read before the runtime was loaded.
const OpenMpSettings& OpenMpSettingsIn(const ProcessSettings& settings, size_t runtime) {
  return runtime < settings.open_mp.size() ? settings.open_mp[runtime]
                                           : OpenMpRuntimes()[runtime].defaults;
}

void InstallEnvironment(const std::vector<char*>& variables) {
  // Another thread may be in getenv, so an array that is outgrown is kept too.
  static auto& arrays = *new std::vector<std::vector<char*>>;
  if (arrays.empty() || arrays.back().size() <= variables.size()) {
    arrays.emplace_back(2 * variables.size() + 1);
  }
  *std::ranges::copy(variables, arrays.back().begin()).out = nullptr;
  environ = arrays.back().data();
}

}  // namespace

FloatMode FloatMode::Read() {
  FloatMode read;
  fegetmode(&read.mode_);
#if defined(__x86_64__)
  read.mode_.__mxcsr &= ~0x3fU;  // These bits tell which exceptions have happened.
#endif
  return read;
}

void FloatMode::Apply() const { fesetmode(&mode_); }

bool FloatMode::operator==(const FloatMode& other) const {
  return std::memcmp(&mode_, &other.mode_, sizeof(mode_)) == 0;
}

CpuSet CpuSet::Read() {
  CpuSet read;
  sched_getaffinity(0, sizeof(read.cpus_), &read.cpus_);
  return read;
}

void CpuSet::Apply() const { sched_setaffinity(0, sizeof(cpus_), &cpus_); }

void NoteOpenMpRuntime(void* library) {
  OpenMpRuntime runtime = {};
  if (!runtime.Find(library) ||
      std::ranges::count(OpenMpRuntimes(), runtime.get_threads, &OpenMpRuntime::get_threads) != 0) {
    return;
  }
  // Its functions are called from now on, so it must stay loaded.
  if (Dl_info file; dladdr(reinterpret_cast<void*>(runtime.get_threads), &file) != 0) {
    dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }
  runtime.defaults = runtime.Read();
  OpenMpRuntimes().push_back(runtime);
}

void EndOpenMpThreads() {
  constexpr int kPauseSoft = 1;  // omp_pause_soft keeps the settings.
  for (const OpenMpRuntime& runtime : OpenMpRuntimes()) {
    if (runtime.pause != nullptr) runtime.pause(kPauseSoft);
  }
}

ProcessSettings ProcessSettings::Read() {
  std::error_code removed;
  ProcessSettings read = {.working_directory = std::filesystem::current_path(removed),
                          .cpus = CpuSet::Read(),
                          .umask = ::umask(S_IRWXG | S_IRWXO),
                          .locale = std::setlocale(LC_ALL, nullptr)};
  ::umask(read.umask);
  for (char** next = environ; next != nullptr && *next != nullptr; ++next) {
    read.environment.push_back(*next);
  }
  for (const OpenMpRuntime& runtime : OpenMpRuntimes()) read.open_mp.push_back(runtime.Read());
  return read;
}

void ProcessSettings::Apply(const ProcessSettings& present) const {
  if (working_directory != present.working_directory) {
    std::error_code removed;
    std::filesystem::current_path(working_directory, removed);
  }
  if (cpus != present.cpus) cpus.Apply();
  if (umask != present.umask) ::umask(umask);
  if (environment != present.environment) InstallEnvironment(environment);
  if (locale != present.locale) std::setlocale(LC_ALL, locale.c_str());
  for (size_t i = 0; i < present.open_mp.size(); ++i) {
    const OpenMpSettings& wanted = OpenMpSettingsIn(*this, i);
    if (wanted != present.open_mp[i]) OpenMpRuntimes()[i].Apply(wanted);
  }
}

bool ProcessSettings::operator==(const ProcessSettings& other) const {
  for (size_t i = 0; i < OpenMpRuntimes().size(); ++i) {
    if (OpenMpSettingsIn(*this, i) != OpenMpSettingsIn(other, i)) return false;
  }
  return std::tie(working_directory, cpus, umask, locale, environment) ==
         std::tie(other.working_directory, other.cpus, other.umask, other.locale,
                  other.environment);
}

void RandomState::Replace(RandomState& present) {
  present.saved_table_ = saved_table_ != nullptr
                             ? setstate(saved_table_)
                             : initstate(1, reinterpret_cast<char*>(table_.data()), sizeof(table_));
  std::copy_n(seed48(rand48_.data()), rand48_.size(), present.rand48_.begin());
}

}  // namespace farcall::server
