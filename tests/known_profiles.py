"""Source whose profile is known, for tests/e2e/profile and tests/bench/profiling.py."""

# Each step waits for the one before, so a function's time follows its count of steps on any CPU.
SHARES = r"""
#define STEP(x) ((x) * 0.999f + 1e-3f)
#define APART __attribute__((noinline))

APART float six(float x, long n) {
  for (long i = 0; i < 6 * n; ++i) x = STEP(x);
  return x;
}
APART static float three(float x, long n) {
  for (long i = 0; i < 3 * n; ++i) x = STEP(x);
  return x;
}
static inline float one(float x, long n) {
  for (long i = 0; i < n; ++i) x = STEP(x);
  return x;
}
float all(float x, long n) { return one(three(six(x, n), n), n); }
"""

STREAM = """
void scale(const float* restrict x, float* restrict y, long n) {
  for (long i = 0; i < n; ++i) y[i] = 2 * x[i];
}
"""
STREAM_SIGNATURE = "(x: f32[n], out y: f32[n], n: i64)"


def line_of(source, text):
    """The number of the one line that holds `text`."""
    (number,) = [i for i, line in enumerate(source.split("\n"), 1) if text in line]
    return number
