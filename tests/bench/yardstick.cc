// Times one of kernels.c's functions with Google Benchmark, for fidelity.py to compare with.
//
//   yardstick [--benchmark_...] LIBRARY FUNCTION N ELEMENTS [SETS]
//
// With SETS, the calls take their first array from that many in turn, so that the data varies.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>

#include <benchmark/benchmark.h>

namespace {

using Kernel = void (*)(const float*, const float*, float*, int64_t);
using Array = std::unique_ptr<float, decltype(&std::free)>;

// Aligned and filled as Farcall's random tensors are.
Array RandomArray(size_t elements, std::mt19937& random) {
  constexpr size_t kAlignment = 64;
  const size_t bytes = (elements * sizeof(float) / kAlignment + 1) * kAlignment;
  Array array(static_cast<float*>(std::aligned_alloc(kAlignment, bytes)), std::free);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (size_t i = 0; i < elements; ++i) array.get()[i] = uniform(random);
  return array;
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  void* library = argc == 5 || argc == 6 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  const auto kernel =
      library == nullptr ? nullptr : reinterpret_cast<Kernel>(dlsym(library, argv[2]));
  if (kernel == nullptr) {
    std::fputs("usage: yardstick [--benchmark_...] LIBRARY FUNCTION N ELEMENTS [SETS]\n", stderr);
    return 2;
  }
  const int64_t n = std::atoll(argv[3]);
  std::mt19937 random;
  const size_t elements = std::atoll(argv[4]);
  const size_t sets = argc == 6 ? std::atoll(argv[5]) : 1;
  const Array a = RandomArray(elements * sets, random);
  const Array b = RandomArray(elements, random);
  const Array c = RandomArray(elements, random);
  benchmark::RegisterBenchmark(argv[2], [&](benchmark::State& state) {
    if (sets == 1) {
      for ([[maybe_unused]] auto iteration : state) kernel(a.get(), b.get(), c.get(), n);
      return;
    }
    size_t calls = 0;
    for ([[maybe_unused]] auto iteration : state) {
      kernel(a.get() + calls++ % sets * elements, b.get(), c.get(), n);
    }
  })->UseRealTime();
  benchmark::RunSpecifiedBenchmarks();
}
