// The state that a program has to itself, but that all the modules of a worker would share.
// ModuleContext keeps a copy for each module. Only the worker's main thread may use these types.
#ifndef FARCALL_SERVER_CALL_PROCESS_SETTINGS_H_
#define FARCALL_SERVER_CALL_PROCESS_SETTINGS_H_

#include <sched.h>
#include <sys/types.h>

#include <array>
#include <cfenv>
#include <cstdint>
#include <ios>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace farcall::server {

// The rounding direction, the flushing of subnormal numbers, and the exceptions that trap. Reading
// or setting it takes a few instructions.
class FloatMode {
 public:
  static FloatMode Read();
  void Apply() const;
  bool operator==(const FloatMode& other) const;

 private:
  femode_t mode_ = {};
};

// The CPUs that the calling thread may run on.
class CpuSet {
 public:
  static CpuSet Read();
  void Apply() const;
  bool operator==(const CpuSet& other) const { return CPU_EQUAL(&cpus_, &other.cpus_); }

 private:
  cpu_set_t cpus_ = {};
};

// What omp_set_num_threads and its like have set, in one OpenMP runtime.
struct OpenMpSettings {
  bool operator==(const OpenMpSettings&) const = default;

  int threads = 0;
  int dynamic = 0;
  int max_active_levels = 0;
  int schedule = 0;
  int chunk = 0;
};

// How one of std::cout, std::cerr and std::clog formats.
struct StreamFormat {
  std::ios_base::fmtflags flags = {};
  std::streamsize precision = 0;
  std::streamsize width = 0;
  char fill = ' ';
};

// If `library`, a handle from dlopen, is or uses an OpenMP runtime or OpenBLAS, that runtime's
// settings become part of ProcessSettings. What they are now is taken for their default.
void NoteRuntimes(void* library);
// Call it before the library at these addresses is unloaded.
void ForgetRuntimes(const void* begin, const void* end);

// Ends OpenMP's idle threads, which have the FloatMode and the CpuSet of the thread that made them.
void EndOpenMpThreads();

// The settings that take system calls to read.
struct ProcessSettings {
  static ProcessSettings Read();
  // Sets those that differ from `present`, which Read has just given.
  void Apply(const ProcessSettings& present) const;
  // The streams do not count, since no result depends on them.
  bool operator==(const ProcessSettings& other) const;

  std::string working_directory;
  CpuSet cpus;
  mode_t umask = 0;
  std::string locale;
  std::vector<char*> environment;        // The C library never frees these strings.
  std::vector<OpenMpSettings> open_mp;   // For each runtime that had been noted.
  std::map<uint64_t, int> blas_threads;  // Likewise, by the number that it was given.
  std::array<StreamFormat, 3> streams;
};

// The generators behind rand, random and drand48. They start as they do in a program.
class RandomState {
 public:
  // It differs once a generator has been seeded or drawn from.
  using Snapshot = std::pair<std::array<int32_t, 32>, std::array<uint16_t, 3>>;

  // `is_installed` says whether the C library has these generators now.
  Snapshot Read(bool is_installed) const;

  // Saves the generators in `present`, and installs these. This object must then stay alive until
  // it has been the `present` of another call.
  void Replace(RandomState& present);

 private:
  std::array<int32_t, 32> table_ = {};  // The size of the C library's own.
  char* saved_table_ = nullptr;         // `table_`, unless the module has installed another.
  std::array<uint16_t, 3> rand48_ = {};
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_PROCESS_SETTINGS_H_
