/* The benchmark's two functions, for Farcall or, with FOR_TVM, in TVM's own ABI. */
#ifdef FOR_TVM
#include <tvm/ffi/c_api.h>
#else
#include <farcall/abi.h>
#endif

static void Add(const DLTensor* a, const DLTensor* b, const DLTensor* sum) {
  for (int64_t i = 0; i < sum->shape[0]; ++i) {
    ((float*)sum->data)[i] = ((const float*)a->data)[i] + ((const float*)b->data)[i];
  }
}

#ifdef FOR_TVM

static const DLTensor* TensorOf(const TVMFFIAny* value) {
  if (value->type_index == kTVMFFIDLTensorPtr) return value->v_ptr;
  return (const DLTensor*)(value->v_obj + 1);
}

int __tvm_ffi_nothing(void* self, const TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
  return 0;
}

int __tvm_ffi_add(void* self, const TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
  Add(TensorOf(args), TensorOf(args + 1), TensorOf(args + 2));
  return 0;
}

#else

static const DLTensor* TensorOf(const FarcallValue* value) {
  return &((const FarcallTensor*)value->value.v_object)->tensor;
}

static int Nothing(void* self, FarcallValue* args, size_t count, FarcallValue* result) {
  (void)self, (void)args, (void)count, (void)result;
  return kFarcallOk;
}
FARCALL_EXPORT_C(nothing, "()", Nothing);

static int AddPacked(void* self, FarcallValue* args, size_t count, FarcallValue* result) {
  (void)self, (void)count, (void)result;
  Add(TensorOf(args), TensorOf(args + 1), TensorOf(args + 2));
  return kFarcallOk;
}
FARCALL_EXPORT_C(add, "(a: f32[n], b: f32[n], out sum: f32[n])", AddPacked);

#endif
