// The functions that the Python package's tests call.
#include <farcall/module.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

using farcall::Tensor;

struct Counter {
  static constexpr const char* kTypeKey = "test.Counter";
  int64_t count = 0;
};

void Print(std::FILE* stream, farcall::Bytes text) {
  std::fwrite(text.data.data(), 1, text.data.size(), stream);
  std::fflush(stream);
}

}  // namespace

FARCALL_EXPORT(nothing, [] {});
FARCALL_EXPORT(add, [](int64_t a, int64_t b) { return a + b; });
FARCALL_EXPORT(type_name, [](const farcall::RetValue& value) { return value.TypeName(); });
FARCALL_EXPORT(type_key, [](const farcall::ObjectRef& any) { return std::string(any.type_key()); });
FARCALL_EXPORT(is_unique, [](const Tensor& x) { return x.unique(); });

FARCALL_EXPORT(twice, [](const Tensor& x) {
  Tensor y = Tensor::Empty(x.shape(), x.dtype());
  for (int64_t i = 0; i < x.size(); ++i) y.data<float>()[i] = 2 * x.data<float>()[i];
  return y;
});

FARCALL_EXPORT(make_adder, [](int64_t a) {
  return farcall::PackedFunc::FromTyped([a](int64_t b) { return a + b; });
});
FARCALL_EXPORT(make_module, [] { return farcall::Module::Of({{"plus", farcall_function_add}}); });
FARCALL_EXPORT(make_counter, [] { return farcall::Ref<Counter>::Make(); });
FARCALL_EXPORT(bump, [](const farcall::Ref<Counter>& counter) { return ++counter->count; });

FARCALL_EXPORT(fail, [](int kind, const std::string& message) {
  throw farcall::Error(static_cast<farcall::ErrorKind>(kind), message);
});
FARCALL_EXPORT(crash, [] { std::abort(); });
FARCALL_EXPORT(say, [](farcall::Bytes out, farcall::Bytes err) {
  Print(stdout, out);
  Print(stderr, err);
});
FARCALL_EXPORT(flood, [](size_t size, const std::string& file_when_done) {
  Print(stdout, {std::string(size, 'x')});
  std::fclose(std::fopen(file_when_done.c_str(), "w"));
});
// Says that it has started, so that a test need not guess.
FARCALL_EXPORT(hang, [] {
  Print(stdout, {"hanging\n"});
  for (;;) pause();
});
FARCALL_EXPORT(chatter, [] {
  for (;; usleep(1000)) Print(stdout, {"hanging\n"});
});
