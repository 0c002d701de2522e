// A module that is written against TVM-FFI alone, and knows nothing of Farcall.
#include <link.h>

#include <csignal>
#include <numeric>

#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/list.h>
#include <tvm/ffi/container/map.h>
#include <tvm/ffi/container/shape.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>

namespace {

namespace ffi = tvm::ffi;

constexpr DLDataType kFloat32 = {kDLFloat, 32, 1};
constexpr DLDevice kCpu = {kDLCPU, 0};

// Its code is in this library, which must therefore outlive its tensors.
struct OwnAllocator {
  void AllocData(DLTensor* tensor) { tensor->data = new float[tensor->shape[0]]; }
  void FreeData(DLTensor* tensor) { delete[] static_cast<float*>(tensor->data); }
};

ffi::Tensor Counting(ffi::Tensor tensor) {
  std::iota(static_cast<float*>(tensor.data_ptr()),
            static_cast<float*>(tensor.data_ptr()) + tensor.numel(), 0.0F);
  return tensor;
}

ffi::Tensor Arange(int64_t size) {
  return Counting(ffi::Tensor::FromNDAlloc(OwnAllocator(), ffi::Shape({size}), kFloat32, kCpu));
}

int64_t Address(ffi::TensorView tensor) { return reinterpret_cast<int64_t>(tensor.data_ptr()); }

// A tensor from the host's allocator, and where it was made.
ffi::Array<ffi::Any> ArangeInHostMemory(int64_t size) {
  const ffi::Tensor tensor =
      Counting(ffi::Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, ffi::Shape({size}), kFloat32, kCpu));
  return {tensor, Address(tensor)};
}

ffi::Function Adder(int64_t amount) {
  return ffi::Function::FromTyped([amount](int64_t number) { return number + amount; });
}

// A closure that keeps its argument after the call has ended.
ffi::Function Keep(const ffi::Any& value) {
  return ffi::Function::FromTyped([value] { return value; });
}

ffi::Map<ffi::String, ffi::Any> Nested() {
  return {{"layers", ffi::Array<ffi::Any>{1, 2.5, "a string of some length", nullptr,
                                          ffi::List<ffi::Any>{true, Arange(3)}}},
          {"shape", ffi::Shape({2, 3})},
          {"add", Adder(10)}};
}

ffi::Map<int64_t, int64_t> Squares() { return {{2, 4}, {3, 9}}; }

ffi::List<ffi::Any> Cycle() {
  static auto* const list = new ffi::List<ffi::Any>;
  if (list->empty()) list->push_back(*list);
  return *list;
}

void Throw(const ffi::String& type, const ffi::String& message) {
  throw ffi::Error(type, message, "");
}

ffi::Any Echo(ffi::Any value) { return value; }
ffi::String TypeOf(ffi::AnyView value) { return value.GetTypeKey(); }
ffi::Any Apply(const ffi::Function& function, ffi::AnyView value) { return function(value); }
void Crash() { std::raise(SIGSEGV); }

// How many shared libraries this process has loaded.
int Libraries() {
  int count = 0;
  dl_iterate_phdr([](dl_phdr_info*, size_t, void* sum) { return ++*static_cast<int*>(sum), 0; },
                  &count);
  return count;
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(adder, Adder)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(address, Address)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(apply, Apply)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(arange, Arange)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(arange_in_host_memory, ArangeInHostMemory)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(crash, Crash)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(cycle, Cycle)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(echo, Echo)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(keep, Keep)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(libraries, Libraries)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(nested, Nested)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(squares, Squares)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(throw_error, Throw)
TVM_FFI_DLL_EXPORT_TYPED_FUNC(type_of, TypeOf)
