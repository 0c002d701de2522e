// The module that measures a device's peak rates. The client compiles it for the device's CPU.
#ifndef FARCALL_CLIENT_PROFILE_PEAKS_SOURCE_H_
#define FARCALL_CLIENT_PROFILE_PEAKS_SOURCE_H_

#include <string_view>

namespace farcall::profile {

// peak(bytes, threads) gives the GB/s of threads that each read or copy so many bytes of their own,
// or for 0 bytes, their GFLOP/s in the type REAL. It is the best of many short rounds, so a
// disturbed round does not count. It is 0 if there is no room for the buffers or the threads.
inline constexpr std::string_view kPeaksSource = R"source(
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The widest vector, and enough sums to fill the pipelines without spilling a register. */
#if defined(__AVX512F__)
enum { kWidth = 64, kSums = 24 };
#elif defined(__AVX__)
enum { kWidth = 32, kSums = 12 };
#elif defined(__aarch64__)
enum { kWidth = 16, kSums = 24 };
#elif defined(__x86_64__)
enum { kWidth = 16, kSums = 12 };
#else
enum { kWidth = sizeof(REAL) == 4 ? 16 : 8, kSums = 6 };
#endif
enum { kStreams = 8, kMostThreads = 256, kFewestRounds = 8 };
static const double kMeasuringNs = 100e6;
static const int64_t kRoundBytes = 64 << 20;

typedef REAL Reals __attribute__((vector_size(kWidth)));
typedef uint32_t Words __attribute__((vector_size(kWidth)));

static int64_t own_bytes;
static int thread_count;
static pthread_mutex_t start = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static volatile int is_over;
static volatile REAL seed = 1e-12;
static volatile REAL sink;
static double best;

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Each of these three gives the operations or bytes that it got through. */
static double multiply_and_add(void) {
  enum { kSteps = 200000 };
  const Reals factor = (Reals){0} + seed;
  Reals sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = (Reals){0} + (seed + i + 1);
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (int i = 0; i < kSums; ++i) sums[i] += sums[i] * factor;
  }
  Reals all = {0};
#pragma GCC unroll 24
  for (int i = 0; i < kSums; ++i) all += sums[i];
  for (size_t i = 0; i < kWidth / sizeof(REAL); ++i) sink = all[i];
  return 2.0 * kSteps * kSums * (kWidth / sizeof(REAL));
}

static double read_all(const Words* data, size_t count, int64_t passes) {
  Words sums[kStreams] = {{0}};
  for (int64_t pass = 0; pass < passes; ++pass) {
    for (size_t at = 0; at < count; at += kStreams) {
#pragma GCC unroll 8
      for (int i = 0; i < kStreams; ++i) sums[i] ^= data[at + i];
    }
    __asm__ volatile("" : : "r"(data) : "memory");
  }
  Words all = {0};
#pragma GCC unroll 8
  for (int i = 0; i < kStreams; ++i) all += sums[i];
  for (size_t i = 0; i < kWidth / 4; ++i) sink = all[i];
  return (double)passes * count * kWidth;
}

static double copy_half(Words* data, size_t count, int64_t passes) {
  Words* to = data + count / 2;
  for (int64_t pass = 0; pass < passes; ++pass) {
#pragma GCC unroll 4
    for (size_t at = 0; at < count / 2; ++at) to[at] = data[at] + 1;
    __asm__ volatile("" : : "r"(data) : "memory");
  }
  return (double)passes * count * kWidth;
}

static void take_rounds(Words* data, int leads) {
  const size_t count = own_bytes / kWidth / kStreams * kStreams;
  const int64_t passes = own_bytes == 0 ? 0 : 1 + kRoundBytes / own_bytes;
  if (own_bytes != 0) memset(data, 1, own_bytes);
  const double first_ns = now_ns();
  for (int round = 1;; ++round) {
    /* The clock is read before any thread can start. */
    pthread_barrier_wait(&barrier);
    const double began_ns = now_ns();
    pthread_barrier_wait(&barrier);
    if (is_over) return;
    const double work = own_bytes == 0   ? multiply_and_add()
                        : round % 2 == 0 ? read_all(data, count, passes)
                                         : copy_half(data, count, passes);
    pthread_barrier_wait(&barrier);
    if (!leads) continue;
    const double rate = work * thread_count / (now_ns() - began_ns);
    if (rate > best) best = rate;
    is_over = round >= kFewestRounds && now_ns() - first_ns > kMeasuringNs;
  }
}

static void* follow(void* data) {
  pthread_mutex_lock(&start);
  pthread_mutex_unlock(&start);
  take_rounds(data, 0);
  return NULL;
}

double peak(int64_t bytes, int64_t threads) {
  if (is_over) return best; /* A benchmark calls it more than once. */
  char* data = aligned_alloc(4096, bytes * threads + 4096);
  if (data == NULL || threads > kMostThreads) return 0;
  own_bytes = bytes;
  pthread_t others[kMostThreads];
  pthread_mutex_lock(&start);
  for (thread_count = 1; thread_count < threads; ++thread_count) {
    if (pthread_create(&others[thread_count], NULL, follow, data + thread_count * bytes)) break;
  }
  is_over = thread_count < threads;
  pthread_barrier_init(&barrier, NULL, thread_count);
  pthread_mutex_unlock(&start);
  take_rounds((Words*)data, 1);
  for (int i = 1; i < thread_count; ++i) pthread_join(others[i], NULL);
  free(data);
  return best;
}
)source";

}  // namespace farcall::profile

#endif  // FARCALL_CLIENT_PROFILE_PEAKS_SOURCE_H_
