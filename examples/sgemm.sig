# cblas_sgemm: c = a b, for row-major matrices.
enum Layout {RowMajor = 101, ColMajor};
enum Transpose {NoTrans = 111, Trans};
(layout: Layout = RowMajor, ta: Transpose = NoTrans, tb: Transpose = NoTrans,
 m: i32, n: i32, k: i32,
 alpha: f32 = 1, a: f32[m,k], lda: i32 = k, b: f32[k,n], ldb: i32 = n,
 beta: f32 = 0, out c: f32[m,n], ldc: i32 = n)
