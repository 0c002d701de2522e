/* The plain matrix product, to check others against. matmul.sig is its signature. */
void matmul(const float* a, const float* b, float* c, int m, int k, int n) {
  for (int row = 0; row < m; ++row) {
    for (int column = 0; column < n; ++column) {
      float sum = 0;
      for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + column];
      c[row * n + column] = sum;
    }
  }
}
