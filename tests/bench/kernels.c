// The kernels on which fidelity.py checks Farcall's times. Each takes three float arrays and a
// size, so that one Google Benchmark program can run them all.
#include <math.h>
#include <stdint.h>

#define KERNEL(name) void name(const float* a, const float* b, float* c, int64_t n)

KERNEL(add) {
  for (int64_t i = 0; i < n; ++i) c[i] = a[i] + b[i];
}

KERNEL(dot) {
  float sum = 0;
  for (int64_t i = 0; i < n; ++i) sum += a[i] * b[i];
  c[0] = sum;
}

KERNEL(softmax) {
  float sum = 0;
  for (int64_t i = 0; i < n; ++i) sum += c[i] = expf(a[i] + b[i]);
  for (int64_t i = 0; i < n; ++i) c[i] /= sum;
}

KERNEL(fir) {
  enum { kTaps = 16 };
  for (int64_t i = 0; i + kTaps <= n; ++i) {
    float sum = 0;
    for (int j = 0; j < kTaps; ++j) sum += a[i + j] * b[j];
    c[i] = sum;
  }
}

// The next three change c in place, and take as long whatever it holds.
KERNEL(subtract) {
  (void)b;
  for (int64_t i = 0; i < n; ++i) c[i] = a[i] - c[i];
}

// n is a multiple of 8. It covers far more bytes in a given time, so fewer copies fit in the cache.
KERNEL(negate_wide) {
  typedef float Floats __attribute__((vector_size(16)));
  (void)a, (void)b;
  for (Floats* x = (Floats*)c; x < (Floats*)(c + n); x += 2) x[0] = -x[0], x[1] = -x[1];
}

// Each step waits for the one before.
KERNEL(shift_sums) {
  (void)b;
  float sum = 0;
  for (int64_t i = 0; i < n; ++i) c[i] = (sum += a[i]) - c[i];
}

// In the next two the arrays are n by n.
KERNEL(stencil) {
  for (int64_t i = n; i < n * n - n; ++i) {
    c[i] = b[i] + (a[i - n] + a[i - 1] + a[i + 1] + a[i + n]) / 4;
  }
}

KERNEL(matmul) {
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      float sum = 0;
      for (int64_t k = 0; k < n; ++k) sum += a[i * n + k] * b[k * n + j];
      c[i * n + j] = sum;
    }
  }
}

// These two keep the positive numbers. Only the first has a branch that depends on the data.
KERNEL(branchy) {
  (void)b;
  int64_t kept = 0;
  for (int64_t i = 0; i < n; ++i) {
    if (a[i] > 0) c[kept++] = a[i];
  }
  c[n - 1] = (float)kept;
}

KERNEL(branch_free) {
  (void)b;
  int64_t kept = 0;
  for (int64_t i = 0; i < n; ++i) {
    c[kept] = a[i];
    kept += a[i] > 0;
  }
  c[n - 1] = (float)kept;
}

// The last three run this one copy of the code, so that they differ in work alone.
__attribute__((noinline)) void fir_passes(const float* a, const float* b, float* c, int64_t n,
                                          int passes) {
  for (int pass = 0; pass < passes; ++pass) fir(a, b, c, n);
}

KERNEL(work100) { fir_passes(a, b, c, n, 100); }
KERNEL(work101) { fir_passes(a, b, c, n, 101); }
KERNEL(work102) { fir_passes(a, b, c, n, 102); }
