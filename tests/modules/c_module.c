/* A module in C, against farcall/abi.h alone. */
#include <farcall/abi.h>

static int Add(void* self, FarcallValue* args, size_t count, FarcallValue* result) {
  (void)self, (void)count;
  *result = FarcallInt(args[0].value.v_int64 + args[1].value.v_int64);
  return kFarcallOk;
}
FARCALL_EXPORT_C(add, "(a: i64, b: i64) -> i64", Add);

static int Ones(void* self, FarcallValue* args, size_t count, FarcallValue* result) {
  (void)self, (void)count;
  const int64_t size = args[0].value.v_int64;
  if (size == 0) return FarcallRaise(result, "the size must not be 0");
  const DLDataType dtype = {kDLFloat, 32, 1};
  const DLDevice cpu = {kDLCPU, 0};
  const int code = farcall_host->new_tensor(&size, 1, dtype, cpu, result);
  if (code != kFarcallOk) return code;
  float* data = ((FarcallTensor*)result->value.v_object)->tensor.data;
  for (int64_t i = 0; i < size; ++i) data[i] = 1;
  return kFarcallOk;
}
FARCALL_EXPORT_C(ones, "(size: i64) -> tensor", Ones);

FARCALL_API const FarcallExport farcall_export_from_the_future = {
    sizeof(FarcallExport), FARCALL_ABI_MAJOR + 1, 0, NULL, Add};
