/* A matrix product to tune. matmul.sig is its signature, and matmul.c its reference.
 *
 * It keeps MR rows and NR columns of c in registers, while it goes through KC columns of a.
 * MR must divide m, NR must divide n, and KC must divide k. */
#ifndef MR
#define MR 4
#endif
#ifndef NR
#define NR 16
#endif
#ifndef KC
#define KC 64
#endif

typedef float Vector __attribute__((vector_size(32), aligned(4)));
enum { kLanes = 8, kVectors = NR / kLanes };

void matmul(const float* a, const float* b, float* c, int m, int k, int n) {
  for (int start = 0; start < k; start += KC) {
    for (int column = 0; column < n; column += NR) {
      for (int row = 0; row < m; row += MR) {
        Vector sums[MR][kVectors] = {0};
        for (int i = start; i < start + KC; ++i) {
          const Vector* right = (const Vector*)&b[i * n + column];
          for (int r = 0; r < MR; ++r) {
            for (int v = 0; v < kVectors; ++v) sums[r][v] += a[(row + r) * k + i] * right[v];
          }
        }
        for (int r = 0; r < MR; ++r) {
          Vector* out = (Vector*)&c[(row + r) * n + column];
          for (int v = 0; v < kVectors; ++v) out[v] = start == 0 ? sums[r][v] : out[v] + sums[r][v];
        }
      }
    }
  }
}
