#include "server/call/process_settings.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>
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

// One loaded copy of OpenBLAS.
struct BlasRuntime {
  int (*get_threads)();
  void (*set_threads)(int);
  int default_threads;
};

std::map<uint64_t, BlasRuntime>& BlasRuntimes() {
  static auto* const runtimes = new std::map<uint64_t, BlasRuntime>;
  return *runtimes;
}

int BlasThreadsIn(const ProcessSettings& settings, uint64_t runtime) {
  const auto found = settings.blas_threads.find(runtime);
  return found != settings.blas_threads.end() ? found->second
                                              : BlasRuntimes().at(runtime).default_threads;
}

void NoteBlasRuntime(void* library) {
  static uint64_t last_number = 0;
  auto* const get = reinterpret_cast<int (*)()>(dlsym(library, "openblas_get_num_threads"));
  auto* const set = reinterpret_cast<void (*)(int)>(dlsym(library, "openblas_set_num_threads"));
  const auto is_it = [get](const auto& known) { return known.second.get_threads == get; };
  if (get == nullptr || set == nullptr || std::ranges::any_of(BlasRuntimes(), is_it)) return;
  BlasRuntimes()[++last_number] = {get, set, get()};
}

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

std::array<std::ostream*, 3> StandardStreams() { return {&std::cout, &std::cerr, &std::clog}; }

// The C library's state for drand48, of which seed48 gives a member. Reading it through seed48 each
// time would undo lcong48.
const drand48_data* rand48_state = nullptr;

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
#elif defined(__arm__)
  read.mode_ &= ~0xf800009fU;  // The same, and the result of the last comparison.
#elif defined(__riscv)
  read.mode_ &= ~0x1fU;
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

void NoteRuntimes(void* library) {
  NoteOpenMpRuntime(library);
  NoteBlasRuntime(library);
}

void ForgetRuntimes(const void* begin, const void* end) {
  std::erase_if(BlasRuntimes(), [&](const auto& known) {
    const void* const code = reinterpret_cast<void*>(known.second.get_threads);
    return code >= begin && code < end;
  });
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
  for (const auto& [number, blas] : BlasRuntimes()) read.blas_threads[number] = blas.get_threads();
  std::ranges::transform(StandardStreams(), read.streams.begin(), [](const std::ostream* stream) {
    return StreamFormat{stream->flags(), stream->precision(), stream->width(), stream->fill()};
  });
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
  bool has_set_blas = false;  // An OpenBLAS that uses OpenMP sets that runtime's threads too.
  for (const auto& [number, blas] : BlasRuntimes()) {
    const int wanted = BlasThreadsIn(*this, number);
    if (wanted == BlasThreadsIn(present, number)) continue;
    blas.set_threads(wanted);
    has_set_blas = true;
  }
  for (size_t i = 0; i < present.open_mp.size(); ++i) {
    const OpenMpSettings& wanted = OpenMpSettingsIn(*this, i);
    if (has_set_blas || wanted != present.open_mp[i]) OpenMpRuntimes()[i].Apply(wanted);
  }
  for (size_t i = 0; i < streams.size(); ++i) {
    std::ostream& stream = *StandardStreams()[i];
    stream.flags(streams[i].flags);
    stream.precision(streams[i].precision);
    stream.width(streams[i].width);
    stream.fill(streams[i].fill);
  }
}

bool ProcessSettings::operator==(const ProcessSettings& other) const {
  for (const auto& [number, blas] : BlasRuntimes()) {
    if (BlasThreadsIn(*this, number) != BlasThreadsIn(other, number)) return false;
  }
  for (size_t i = 0; i < OpenMpRuntimes().size(); ++i) {
    if (OpenMpSettingsIn(*this, i) != OpenMpSettingsIn(other, i)) return false;
  }
  return std::tie(working_directory, cpus, umask, locale, environment) ==
         std::tie(other.working_directory, other.cpus, other.umask, other.locale,
                  other.environment);
}

RandomState::Snapshot RandomState::Read(bool is_installed) const {
  Snapshot snapshot = {table_, rand48_};
  snapshot.first[0] = 0;  // The C library writes that word when it switches tables.
  if (is_installed && rand48_state != nullptr) {
    std::ranges::copy(rand48_state->__x, snapshot.second.begin());
  }
  return snapshot;
}

void RandomState::Replace(RandomState& present) {
  present.saved_table_ = saved_table_ != nullptr
                             ? setstate(saved_table_)
                             : initstate(1, reinterpret_cast<char*>(table_.data()), sizeof(table_));
  const uint16_t* old = seed48(rand48_.data());
  std::copy_n(old, rand48_.size(), present.rand48_.begin());
  rand48_state = reinterpret_cast<const drand48_data*>(reinterpret_cast<const char*>(old) -
                                                       offsetof(drand48_data, __old_x));
}

}  // namespace farcall::server
