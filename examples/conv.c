/* A one-dimensional convolution that knows nothing of Farcall. One line describes it:
 *
 *   farcall call examples/conv.c conv --dim n=16 --dim k=3 \
 *     --signature '(x: f32[n], w: f32[k], out y: f32[n-k+1], n: i64, k: i64) where n >= k'
 */
#include <stdint.h>

/* Like numpy.convolve(x, w, "valid"). */
void conv(const float* x, const float* w, float* y, int64_t n, int64_t k) {
  for (int64_t i = 0; i + k <= n; ++i) {
    float sum = 0;
    for (int64_t j = 0; j < k; ++j) sum += x[i + j] * w[k - 1 - j];
    y[i] = sum;
  }
}
