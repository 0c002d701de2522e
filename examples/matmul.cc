// A matrix product, as a Farcall module:
//
//   farcall call examples/matmul.cc matmul 2x3xf32=1,2,3,4,5,6 3x2xf32=1
//
// It keeps a tile of the result in vector registers while it runs along k. The vectors are GCC's
// and Clang's portable ones, as wide as the CPU that Farcall compiles it for allows.
#include <farcall/module.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace {

#if defined(__AVX512F__)
constexpr int64_t kLanes = 16;
#elif defined(__AVX__)
constexpr int64_t kLanes = 8;
#else
constexpr int64_t kLanes = 4;
#endif
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

// Twelve sums, two vectors of b and one of a fit in the sixteen registers of AVX2.
constexpr int64_t kRows = 6;
constexpr int64_t kVectors = 2;
constexpr int64_t kColumns = kVectors * kLanes;
// This many rows of a panel fit in the first-level cache.
constexpr int64_t kDepth = 256;

// A block of b, copied so that its rows are adjacent and padded with zeros.
struct Panel {
  Panel(const float* b, int64_t stride, int64_t depth, int64_t width) : depth(depth), width(width) {
    for (int64_t p = 0; p < depth; ++p) {
      std::fill_n(rows[p], kVectors, Vector{});
      std::memcpy(rows[p], b + p * stride, width * sizeof(float));
    }
  }

  int64_t depth;
  int64_t width;
  Vector rows[kDepth][kVectors];
};

// Adds the product of kHeight rows of a and the panel to c.
template <int64_t kHeight>
void AddTile(const float* a, int64_t a_stride, const Panel& panel, float* c, int64_t c_stride) {
  Vector sums[kHeight][kVectors] = {};
  for (int64_t p = 0; p < panel.depth; ++p) {
    for (int64_t i = 0; i < kHeight; ++i) {
      for (int64_t v = 0; v < kVectors; ++v) sums[i][v] += a[i * a_stride + p] * panel.rows[p][v];
    }
  }
  float tile[kHeight][kColumns];
  std::memcpy(tile, sums, sizeof(tile));
  for (int64_t i = 0; i < kHeight; ++i) {
    for (int64_t j = 0; j < panel.width; ++j) c[i * c_stride + j] += tile[i][j];
  }
}

void Multiply(const float* a, const float* b, float* c, int64_t m, int64_t k, int64_t n) {
  std::fill_n(c, m * n, 0.0f);
  for (int64_t p = 0; p < k; p += kDepth) {
    for (int64_t j = 0; j < n; j += kColumns) {
      const Panel panel(b + p * n + j, n, std::min(kDepth, k - p), std::min(kColumns, n - j));
      int64_t i = 0;
      for (; i + kRows <= m; i += kRows) AddTile<kRows>(a + i * k + p, k, panel, c + i * n + j, n);
      for (; i < m; ++i) AddTile<1>(a + i * k + p, k, panel, c + i * n + j, n);
    }
  }
}

}  // namespace

// The server checks a and b against the signature, and allocates c.
FARCALL_EXPORT(matmul, "(a: f32[m,k], b: f32[k,n], out c: f32[m,n])",
               [](const farcall::Tensor& a, const farcall::Tensor& b, const farcall::Tensor& c) {
                 Multiply(a.data<float>(), b.data<float>(), c.data<float>(), a.shape(0), a.shape(1),
                          b.shape(1));
               });
