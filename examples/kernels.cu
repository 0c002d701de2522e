// The kernels of kernels.cl, for CUDA. They take the same signatures, grids and blocks.

extern "C" __global__ void vector_sum(const float* a, const float* b, float* c, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

constexpr int kTile = 16;

extern "C" __global__ void matmul(const float* a, const float* b, float* c, int m, int k, int n) {
  __shared__ float a_tile[kTile][kTile];
  __shared__ float b_tile[kTile][kTile];
  const int x = threadIdx.x, column = blockIdx.x * kTile + x;
  const int y = threadIdx.y, row = blockIdx.y * kTile + y;
  float sum = 0;
  for (int start = 0; start < k; start += kTile) {
    a_tile[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
    b_tile[y][x] = start + y < k && column < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int i = 0; i < kTile; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  if (row < m && column < n) c[row * n + column] = sum;
}

extern "C" __global__ void block_sums(const float* x, float* sums, int n) {
  extern __shared__ float t[];
  const int me = threadIdx.x, i = blockIdx.x * blockDim.x + me;
  t[me] = i < n ? x[i] : 0;
  for (int step = blockDim.x / 2; step > 0; step /= 2) {
    __syncthreads();
    if (me < step) t[me] += t[me + step];
  }
  if (me == 0) sums[blockIdx.x] = t[0];
}
