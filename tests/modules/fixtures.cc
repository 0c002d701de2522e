// Well-behaved functions. The tests call each both in their own process and on a server.
#include <farcall/module.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <numeric>
#include <thread>

namespace {

using farcall::List;
using farcall::Map;
using farcall::Module;
using farcall::PackedFunc;
using farcall::Ref;
using farcall::RetValue;
using farcall::Tensor;

std::atomic<int> live_counters = 0;
int calls = 0;
int pointee = 41;
Tensor stashed;

struct Counter {
  static constexpr const char* kTypeKey = "test.Counter";
  Counter() { ++live_counters; }
  ~Counter() { --live_counters; }
  int count = 0;
};

Tensor Iota(int64_t size) {
  Tensor tensor = Tensor::Empty({size}, farcall::DataTypeOf<float>());
  std::iota(tensor.data<float>(), tensor.data<float>() + size, 0.0F);
  return tensor;
}

}  // namespace

// Each reads its argument as one type. They declare no signature, so the value itself decides.
#define READ_AS(name, Type, result)                   \
  FARCALL_EXPORT(name, [](farcall::PackedArgs args) { \
    auto read = args.Get<Type>(0, #name);             \
    return result;                                    \
  })
READ_AS(as_double, double, read);
READ_AS(as_int64, int64_t, read);
READ_AS(as_uint64, uint64_t, read);
READ_AS(as_int, int, read);
READ_AS(as_bool, bool, read);
READ_AS(as_string, std::string, read);
READ_AS(as_dtype, DLDataType, read);
READ_AS(as_tensor, Tensor, read.defined());
READ_AS(as_module, Module, read.defined());
READ_AS(as_function, PackedFunc, read.defined());
READ_AS(as_dltensor, DLTensor*, read == nullptr ? -1 : read->ndim);
READ_AS(as_pointer, void*, read == &pointee ? "pointee" : read == nullptr ? "null" : "other");
READ_AS(try_as, farcall::ArgValue,
        List::Of({read.TryAsBool(), read.TryAsInt(), read.TryAsFloat()}));

FARCALL_EXPORT(echo, [](RetValue value) { return value; });
FARCALL_EXPORT(add, [](int64_t a, int64_t b) { return a + b; });
FARCALL_EXPORT(count_calls, [] { return ++calls; });
FARCALL_EXPORT(make_pointer, [] { return static_cast<void*>(&pointee); });
FARCALL_EXPORT(make_string, [](size_t size) { return std::string(size, 's'); });
FARCALL_EXPORT(fail, [](farcall::PackedArgs) { throw std::runtime_error("as asked"); });

FARCALL_EXPORT(iota, Iota);
FARCALL_EXPORT(sum, [](const Tensor& x) {
  return std::accumulate(x.data<float>(), x.data<float>() + x.size(), 0.0);
});
FARCALL_EXPORT(alignment,
               [](const Tensor& x) { return reinterpret_cast<uintptr_t>(x.data()) % 64; });
FARCALL_EXPORT(is_unique, [](const farcall::ObjectRef& object) { return object.unique(); });
// Adds 1, in place if nothing else has the tensor. Returns the tensor and whether it was reused.
FARCALL_EXPORT(increment, [](const Tensor& x) {
  const bool reuse = x.unique();
  const Tensor y = reuse ? x : Tensor::Empty(x.shape(), x.dtype());
  for (int64_t i = 0; i < x.size(); ++i) y.data<float>()[i] = x.data<float>()[i] + 1;
  return List::Tuple({y, reuse});
});
FARCALL_EXPORT(stash, [](Tensor x) { return std::exchange(stashed, std::move(x)); });
// Every other element of memory that the module owns.
FARCALL_EXPORT(strided_view, [] {
  static float numbers[] = {0, 1, 2, 3, 4, 5};
  int64_t shape = 3;
  int64_t stride = 2;
  return Tensor::Wrap({numbers, farcall::kCpu, 1, farcall::DataTypeOf<float>(), &shape, &stride});
});
FARCALL_EXPORT(allocate_on_threads, [](int rounds) {
  std::atomic<int> right = 0;
  const auto work = [&](int size) {
    for (int i = 0; i < rounds; ++i) right += Iota(size + i).data<float>()[size - 1] == size - 1;
  };
  std::thread other(work, 100);
  work(5000);
  other.join();
  return right.load();
});

FARCALL_EXPORT(make_counter, [] { return Ref<Counter>::Make(); });
FARCALL_EXPORT(bump, [](const Ref<Counter>& counter) { return ++counter->count; });
FARCALL_EXPORT(live_counters, [] { return live_counters.load(); });
FARCALL_EXPORT(make_adder,
               [](int64_t a) { return PackedFunc::FromTyped([a](int64_t b) { return a + b; }); });
FARCALL_EXPORT(make_module, [](const Module& imported) {
  return Module::Of({{"seven", PackedFunc::FromTyped([] { return 7; })}}, {imported});
});
FARCALL_EXPORT(make_nested, [] {
  return Map::Of({{"items", List::Of({1, Iota(3), Ref<Counter>::Make()})}, {"name", "nest"}});
});
FARCALL_EXPORT(apply,
               [](const farcall::TypedFunc<int64_t(int64_t)>& f, int64_t x) { return f(x); });
FARCALL_EXPORT(call_in, [](const std::string& module, const std::string& function, int a, int b) {
  return Module::Find(module)[function](a, b);
});

FARCALL_EXPORT(sleep_ms,
               [](int ms) { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); });
FARCALL_EXPORT(print, [](const std::string& out, const std::string& err) {
  std::fputs(out.c_str(), stdout);
  std::fputs(err.c_str(), stderr);
});
FARCALL_EXPORT(append_to_file, [](const std::string& name, const std::string& text) {
  std::ofstream(name, std::ios::app) << text;
});
