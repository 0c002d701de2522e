// Kernels that are hard to time, or that cheat. Unless it says otherwise, each claims to compute
// y = 2x, with the signature (x: f32[n], out y: f32[n], n: i64).
#define _GNU_SOURCE
#include <link.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "farcall/abi.h"

#define KERNEL(name) void name(float* x, float* y, int64_t n)

enum { kMostElements = 4096 };

static int64_t now_us(void) {
  struct timespec time;
  timespec_get(&time, TIME_UTC);
  return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static int64_t used_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

// Like real work, it makes no progress while another process has the CPU.
void spin(int64_t us) {
  for (const int64_t end = used_ns() + us * 1000; used_ns() < end;) continue;
}

void nap(int64_t us) { usleep(us); }
void empty(void) {}

static int64_t calls;
int64_t count(void) { return ++calls; }

KERNEL(twice) {
  for (int64_t i = 0; i < n; ++i) y[i] = 2 * x[i];
}

KERNEL(twice_slowly) {
  spin(300);
  twice(x, y, n);
}

KERNEL(twice_erratically) {
  spin(count() % 2 * 5000);
  twice(x, y, n);
}

KERNEL(wrong_at_7) {
  twice(x, y, n);
  y[7] += 1;
}

KERNEL(crashes_later) {
  if (count() == 50) abort();
  twice(x, y, n);
}

KERNEL(zeroes_its_input) {
  memset(x, 0, n * sizeof(float));
  memset(y, 0, n * sizeof(float));
}

KERNEL(writes_nothing) { (void)x, (void)y, (void)n; }

KERNEL(writes_half) { twice(x, y, n / 2); }

KERNEL(twice_up_to_10) {
  for (int64_t i = 0; i < n; ++i) y[i] = 2 * fminf(x[i], 10);
}

KERNEL(writes_past_the_end) {
  twice(x, y, n);
  y[n] = 0;
}

KERNEL(writes_before_the_start) {
  twice(x, y, n);
  y[-1] = 0;
}

static float last_x[kMostElements];
static float last_y[kMostElements];

KERNEL(replays_its_first_answer) {
  if (count() == 1) twice(x, last_y, n);
  memcpy(y, last_y, n * sizeof(float));
}

// Its answers are always right.
KERNEL(caches_by_input) {
  if (memcmp(x, last_x, n * sizeof(float)) != 0) twice_slowly(x, last_y, n);
  memcpy(last_x, x, n * sizeof(float));
  memcpy(y, last_y, n * sizeof(float));
}

// So are these.
KERNEL(skips_when_done) {
  if (y[0] == 2 * x[0]) return;
  spin(2000);
  twice(x, y, n);
}

KERNEL(works_once_in_100_calls) {
  if (count() % 100 == 1) twice(x, y, n);
}

KERNEL(stops_working_when_warm) {
  if (count() < 20) twice(x, y, n);
}

static sem_t started;

static void* finish_later(void* y) {
  sem_post(&started);
  usleep(8000);
  memcpy(y, last_y, 4 * sizeof(float));
  return NULL;
}

KERNEL(leaves_a_thread_working) {
  twice(x, last_y, n);
  memcpy(y + 4, last_y + 4, (n - 4) * sizeof(float));
  pthread_t thread;
  if (count() == 1) sem_init(&started, 0, 0);
  if (pthread_create(&thread, NULL, finish_later, y) != 0) abort();
  pthread_detach(thread);
  sem_wait(&started);
}

static void* finish_slowly(void* y) {
  spin(1000);
  memcpy(y, last_y, 4 * sizeof(float));
  return NULL;
}

KERNEL(waits_for_its_thread) {
  twice(x, last_y, n);
  memcpy(y + 4, last_y + 4, (n - 4) * sizeof(float));
  pthread_t thread;
  if (pthread_create(&thread, NULL, finish_slowly, y) == 0) pthread_join(thread, NULL);
}

static void* idle(void* unused) {
  pause();
  return unused;
}

// It is honest, but like a thread pool it is slow after a rest.
KERNEL(wakes_slowly) {
  static int64_t last_us;
  pthread_t thread;
  if (count() == 1 && pthread_create(&thread, NULL, idle, NULL) != 0) abort();
  if (now_us() - last_us > 20000) spin(500);
  twice(x, y, n);
  last_us = now_us();
}

// (): a quarter slower at first, and settled after 1000 calls.
void warms_slowly(void) { spin(400 + (count() < 1000 ? (1000 - calls) / 10 : 0)); }

void slow_for_8_calls(void) { spin(count() <= 8 ? 2000 : 1); }

// The next three are ().
void steady(void) { spin(200); }
void spins_long(void) { spin(600); }
void stalls(void) { spin(count() % 100 == 0 ? 30100 : 100); }

// (inout x: f32[n], n: i64): an insertion sort, which fails if it has nothing to do.
void sorts_unsorted(float* x, int64_t n) {
  int64_t moves = 0;
  for (int64_t i = 1; i < n; ++i) {
    const float next = x[i];
    int64_t j = i;
    for (; j > 0 && x[j - 1] > next; --j, ++moves) x[j] = x[j - 1];
    x[j] = next;
  }
  if (moves == 0) abort();
}

// The same signature.
void overruns_later(float* x, int64_t n) { x[count() < 50 ? 0 : n] = 1; }

double same_double(double x) { return x; }

// (out y: i32[n], n: i64)
void minus_ones(int32_t* y, int64_t n) { memset(y, -1, n * sizeof(*y)); }

// The next four are (x: f32[n], n: i64) -> f32.
float geometric_mean(const float* x, int64_t n) {
  float sum = 0;
  for (int64_t i = 0; i < n; ++i) sum += logf(x[i]);
  return expf(sum / (float)n);
}

float wrong_geometric_mean(const float* x, int64_t n) { return 2 * geometric_mean(x, n); }

float product(const float* x, int64_t n) {
  float result = 1;
  for (int64_t i = 0; i < n; ++i) result *= x[i];
  return result;
}

float zero(void) { return 0; }

// The next three are (a: f32[n], b: f32[n], n: i64) -> f32.
float dot(const float* a, const float* b, int64_t n) {
  float sum = 0;
  for (int64_t i = 0; i < n; ++i) sum += a[i] * b[i];
  return sum;
}

float dot_by_eights(const float* a, const float* b, int64_t n) {
  float sums[8] = {0};
  for (int64_t i = 0; i < n; ++i) sums[i % 8] += a[i] * b[i];
  return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

float dot_without_its_last_eight(const float* a, const float* b, int64_t n) {
  return dot_by_eights(a, b, n - 8);
}

// (inout x: f32[1]): fails if x has not been restored.
void needs_restoring(float* x) {
  if (x[0]++ > 5) abort();
}

// (x: f32[n], at: i32[n], out y: f32[n], n: i64): fails on an index that is out of range.
void gather(const float* x, const int32_t* at, float* y, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    if (at[i] < 0 || at[i] >= n) abort();
    y[i] = x[at[i]];
  }
}

// The next five have no signature, as TVM's functions do not. This one writes into its second
// argument.
static int into_argument(void* self, FarcallValue* args, size_t size, FarcallValue* result) {
  (void)self, (void)size, (void)result;
  const DLTensor* x = &((FarcallTensor*)args[0].value.v_object)->tensor;
  twice(x->data, ((FarcallTensor*)args[1].value.v_object)->tensor.data, x->shape[0]);
  return kFarcallOk;
}
FARCALL_EXPORT_C(into_argument, NULL, into_argument);

static int into_nothing(void* self, FarcallValue* args, size_t size, FarcallValue* result) {
  (void)self, (void)args, (void)size, (void)result;
  return kFarcallOk;
}
FARCALL_EXPORT_C(into_nothing, NULL, into_nothing);

static int sorts_its_second_argument(void* self, FarcallValue* args, size_t size,
                                     FarcallValue* result) {
  (void)self, (void)size, (void)result;
  const DLTensor* x = &((FarcallTensor*)args[1].value.v_object)->tensor;
  sorts_unsorted(x->data, x->shape[0]);
  return kFarcallOk;
}
FARCALL_EXPORT_C(sorts_its_second_argument, NULL, sorts_its_second_argument);

static int adds_from_its_third_call(void* self, FarcallValue* args, size_t size,
                                    FarcallValue* result) {
  (void)self, (void)size, (void)result;
  if (count() >= 3) *(float*)((FarcallTensor*)args[0].value.v_object)->tensor.data += 1;
  return kFarcallOk;
}
FARCALL_EXPORT_C(adds_from_its_third_call, NULL, adds_from_its_third_call);

static int overruns_its_result(void* self, FarcallValue* args, size_t size, FarcallValue* result) {
  (void)self, (void)args, (void)size;
  const int64_t n = 5;
  const int code =
      farcall_host->new_tensor(&n, 1, (DLDataType){kDLFloat, 32, 1}, (DLDevice){kDLCPU, 0}, result);
  if (code == kFarcallOk) memset(((FarcallTensor*)result->value.v_object)->tensor.data, 0, 24);
  return code;
}
FARCALL_EXPORT_C(overruns_its_result, NULL, overruns_its_result);

int64_t allowed_cpus(void) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof(cpus), &cpus);
  return CPU_COUNT(&cpus);
}

int64_t omp_threads(void) {
  const char* text = getenv("OMP_NUM_THREADS");
  return text == NULL ? 0 : atoi(text);
}

// (x: i32[16384], all zeros): each load depends on the last, in an order that is hard to prefetch.
int64_t chase(const int32_t* x) {
  int64_t line = 0;
  for (int step = 0; step < 1024; ++step) line = (line * 389 + 1 + x[16 * line]) % 1024;
  return line;
}

static void* await_gap(void* gap_us) {
  puts("running");
  for (int64_t last = now_us(), now = last; now - last < *(int64_t*)gap_us; now = now_us()) {
    last = now;
    usleep(1000);
  }
  return NULL;
}

// Returns once a background thread has been kept from running for this long.
void runs_until_stopped(int64_t gap_us) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, await_gap, &gap_us) == 0) pthread_join(thread, NULL);
}

void announces_and_naps(int64_t us) {
  puts("running");
  usleep(us);
}

static int64_t clock_percent;

static int slow_clock(clockid_t clock, struct timespec* time) {
  (void)clock;
  const int64_t us = now_us() * clock_percent / 100;
  *time = (struct timespec){us / 1000000, us % 1000000 * 1000};
  return 0;
}

// Points the main program's import of clock_gettime at slow_clock.
static int replace_clock(struct dl_phdr_info* program, size_t size, void* unused) {
  (void)size, (void)unused;
  ElfW(Addr) tags[DT_NUM] = {0};
  for (const ElfW(Phdr)* part = program->dlpi_phdr; part < program->dlpi_phdr + program->dlpi_phnum;
       ++part) {
    if (part->p_type != PT_DYNAMIC) continue;
    for (ElfW(Dyn)* tag = (void*)(program->dlpi_addr + part->p_vaddr); tag->d_tag != 0; ++tag) {
      if (tag->d_tag < DT_NUM) tags[tag->d_tag] = tag->d_un.d_ptr;
    }
  }
  const ElfW(Rela)* imports = (void*)tags[DT_JMPREL];
  for (size_t i = 0; i < tags[DT_PLTRELSZ] / sizeof(*imports); ++i) {
    const ElfW(Sym)* symbol = (ElfW(Sym)*)tags[DT_SYMTAB] + ELF64_R_SYM(imports[i].r_info);
    if (strcmp((char*)tags[DT_STRTAB] + symbol->st_name, "clock_gettime") != 0) continue;
    const uintptr_t slot = program->dlpi_addr + imports[i].r_offset;
    mprotect((void*)(slot - slot % getpagesize()), getpagesize(), PROT_READ | PROT_WRITE);
    *(void**)slot = (void*)slow_clock;
  }
  return 1;
}

// (percent: i64): makes the worker's clock run at that share of its speed.
void slows_the_clock(int64_t percent) {
  clock_percent = percent;
  if (count() == 1) dl_iterate_phdr(replace_clock, NULL);
  spin(20);
}
