/* The main job through the C API, compiled as C. ownership_test.cc runs it. */
#include <farcall/c_api.h>

/* Uploads {1, 2, 3}, moves it through two calls that give {2, 3, 4}, and sums that. */
int UseFarcallFromC(const char* module_path, float* sum) {
  enum { kSession, kModule, kEcho, kIncrement, kTensor, kFuture, kPair, kLocal, kCount };
  FarcallValue held[kCount] = {{0}};
  float numbers[] = {1, 2, 3};
  int64_t size = 3;
  const DLTensor input = {numbers, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, NULL, 0};

  int code = FarcallConnect(NULL, NULL, 0, &held[kSession]);
  const FarcallValue session = held[kSession];
  if (!code) code = FarcallLoad(session, module_path, &held[kModule]);
  if (!code) code = FarcallGetFunction(session, held[kModule], "echo", NULL, &held[kEcho]);
  if (!code)
    code = FarcallGetFunction(session, held[kModule], "increment", NULL, &held[kIncrement]);
  if (!code) code = FarcallUpload(session, &input, input.device, &held[kTensor]);
  held[kTensor].flags = kFarcallMoved;
  if (!code) code = FarcallSubmit(session, held[kEcho], &held[kTensor], 1, &held[kFuture]);
  held[kFuture].flags = kFarcallMoved;
  if (!code) code = FarcallInvoke(held[kIncrement], &held[kFuture], 1, &held[kPair]);
  if (!code) {
    const FarcallValue* pair = ((FarcallList*)held[kPair].value.v_object)->items;
    const int reused = pair[1].value.v_int64 == 1;
    const int taken = held[kTensor].type_code == kFarcallNull;
    code = reused && taken ? FarcallDownload(session, pair[0], &held[kLocal]) : kFarcallInternal;
  }
  if (!code) {
    const float* data = ((FarcallTensor*)held[kLocal].value.v_object)->tensor.data;
    *sum = data[0] + data[1] + data[2];
  }
  for (int i = 0; i < kCount; ++i) FarcallRelease(&held[i]);
  return code;
}
