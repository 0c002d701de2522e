/* The conformance suite's kernels, for the CPU, with examples/matmul.c. */
#include <stdint.h>

void vector_sum(const float* a, const float* b, float* c, int n) {
  for (int i = 0; i < n; ++i) c[i] = a[i] + b[i];
}

void add_to(float* x, float step, int n) {
  for (int i = 0; i < n; ++i) x[i] += step;
}

/* A sum that is wrong. */
void skip_last(const float* a, const float* b, float* c, int n) { vector_sum(a, b, c, n - 1); }

/* With a wild index, it faults. */
void write_to(float* x, int64_t index) { x[index] = 1; }

/* It never ends, if x holds `old`. */
void await_change(volatile float* x, float old) {
  while (x[0] == old) {
  }
}

/* It never ends, unless x holds `old`, which it then changes. */
void change_once(volatile float* x, float old) {
  while (x[0] != old) {
  }
  x[0] = old + 1;
}
