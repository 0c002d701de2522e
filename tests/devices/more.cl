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
