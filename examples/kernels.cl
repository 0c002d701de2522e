// OpenCL kernels. docs/accelerators.md has the commands that run and time them.

// (a: f32[n], b: f32[n], out c: f32[n], n: i32), with the grid n.
kernel void vector_sum(global const float* a, global const float* b, global float* c, int n) {
  const int i = get_global_id(0);
  if (i < n) c[i] = a[i] + b[i];
}

#ifndef TILE
#define TILE 16
#endif

// (a: f32[m,k], b: f32[k,n], out c: f32[m,n], m: i32, k: i32, n: i32), with the grid n,m and the
// block 16,16. A block computes one tile of c, from tiles of a and b that it holds in local memory.
kernel __attribute__((reqd_work_group_size(TILE, TILE, 1)))
void matmul(global const float* a, global const float* b, global float* c, int m, int k, int n) {
  local float a_tile[TILE][TILE];
  local float b_tile[TILE][TILE];
  const int x = get_local_id(0), column = get_global_id(0);
  const int y = get_local_id(1), row = get_global_id(1);
  float sum = 0;
  for (int start = 0; start < k; start += TILE) {
    a_tile[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
    b_tile[y][x] = start + y < k && column < n ? b[(start + y) * n + column] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (row < m && column < n) c[row * n + column] = sum;
}

// (x: f32[n], out sums: f32[(n+63)/64], local t: f32[64], n: i32), with the grid n and the block 64.
// Each block adds up its part of x.
kernel void block_sums(global const float* x, global float* sums, local float* t, int n) {
  const int i = get_global_id(0), me = get_local_id(0);
  t[me] = i < n ? x[i] : 0;
  for (int step = get_local_size(0) / 2; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me < step) t[me] += t[me + step];
  }
  if (me == 0) sums[get_group_id(0)] = t[0];
}
