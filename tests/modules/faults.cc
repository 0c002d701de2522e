// Functions that go wrong.
#include <farcall/module.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>

// These two must reach the processor, not a sanitizer.
__attribute__((noinline, no_sanitize("address", "undefined"))) static void WriteTo(
    volatile int* place) {
  *place = 1;
  asm volatile("");
}

[[gnu::noinline, gnu::no_sanitize_address]] static int Recurse(int depth) {
  volatile char frame[512] = {static_cast<char>(depth)};
  return depth < 0 ? 0 : Recurse(depth + 1) + frame[0];
}

FARCALL_EXPORT(throws, [] { throw std::runtime_error("the matrix is singular"); });
FARCALL_EXPORT(throws_int, [] { throw 3; });
FARCALL_EXPORT(throws_long, [](size_t size) {
  throw std::runtime_error("first words " + std::string(size, 'x') + " last words");
});
FARCALL_EXPORT(segfaults, [] {
  std::fputs("about to fall\n", stderr);
  int* volatile nowhere = nullptr;
  WriteTo(nowhere);
});
FARCALL_EXPORT(exits, [] { _exit(3); });
FARCALL_EXPORT(aborts, [] { std::abort(); });
FARCALL_EXPORT(overflows, [] { return Recurse(0); });
FARCALL_EXPORT(hangs, [] {
  std::printf("worker %d\n", getpid());
  while (true) pause();
});
FARCALL_EXPORT(writes_then_aborts, [](const farcall::Tensor& x) {
  x.data<float>()[0] = 99;
  std::abort();
});
// The child holds the worker's descriptors open.
FARCALL_EXPORT(forks_then_aborts, [] {
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(sleep(60)));
  std::printf("child %d\n", child);
  std::abort();
});
FARCALL_EXPORT(leaves_child, [] {
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(sleep(60)));
  return child;
});
FARCALL_EXPORT(makes_link, [](const std::string& target, const std::string& name) {
  return symlink(target.c_str(), name.c_str());
});
// Fills the memory through which the worker talks to the gateway.
FARCALL_EXPORT(scribbles, [](int byte) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    char* start = nullptr;
    char* end = nullptr;
    if (line.find("farcall-control") == std::string::npos) continue;
    if (std::sscanf(line.c_str(), "%p-%p", reinterpret_cast<void**>(&start),
                    reinterpret_cast<void**>(&end)) == 2) {
      std::memset(start, byte, end - start);
    }
  }
  std::abort();
});
