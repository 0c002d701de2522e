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

// The rest are for accelerators only. Each field of this has another alignment.
struct Filter {
  signed char sign;
  float4 weights;
  short taps[3];
  long long offset;
};

__global__ void apply(float* y, Filter filter, float2 bias) {
  y[0] = filter.sign * (filter.weights.x + 10 * filter.weights.w) + bias.y;
  y[1] = filter.taps[2] + filter.offset + bias.x;
}

// It has no check of its index.
extern "C" __global__ void fill(float* y) { y[blockIdx.x * blockDim.x + threadIdx.x] = 1; }

namespace demo {

template <typename T>
struct Span {
  T* data;
  int size;
};

template <typename T, unsigned kFactor>
__global__ void scale(Span<T> x) {
  if (threadIdx.x < x.size) x.data[threadIdx.x] *= kFactor;
}

template __global__ void scale<float, 2>(Span<float>);
template __global__ void scale<float, 3>(Span<float>);

}  // namespace demo
