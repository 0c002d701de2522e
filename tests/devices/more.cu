// The conformance suite's kernels. kernels.c says what each does.
#include "../../examples/kernels.cu"

extern "C" __global__ void add_to(float* x, float step, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] += step;
}

extern "C" __global__ void skip_last(const float* a, const float* b, float* c, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n - 1) c[i] = a[i] + b[i];
}

extern "C" __global__ void write_to(float* x, long long index) { x[index] = 1; }

extern "C" __global__ void await_change(volatile float* x, float old) {
  while (x[0] == old) {
  }
}

extern "C" __global__ void change_once(volatile float* x, float old) {
  while (x[0] != old) {
  }
  x[0] = old + 1;
}
