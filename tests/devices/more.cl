// With examples/kernels.cl, the conformance suite's kernels. kernels.c says what each does.
kernel void add_to(global float* x, float step, int n) {
  if (get_global_id(0) < n) x[get_global_id(0)] += step;
}

kernel void skip_last(global const float* a, global const float* b, global float* c, int n) {
  const int i = get_global_id(0);
  if (i < n - 1) c[i] = a[i] + b[i];
}

kernel void write_to(global float* x, long index) { x[index] = 1; }

kernel void await_change(global volatile float* x, float old) {
  while (x[0] == old) {
  }
}

kernel void change_once(global volatile float* x, float old) {
  while (x[0] != old) {
  }
  x[0] = old + 1;
}

// The rest are for accelerators only. Each field of this has another alignment.
typedef struct {
  char sign;
  float4 weights;
  short taps[3];
  long offset;
} Filter;

kernel void apply(global float* y, Filter filter, float2 bias) {
  y[0] = filter.sign * (filter.weights.x + 10 * filter.weights.w) + bias.y;
  y[1] = filter.taps[2] + filter.offset + bias.x;
}

// It has no check of its index.
kernel void fill(global float* y) { y[get_global_id(0)] = 1; }
