// A module whose function reuses its argument's memory when the caller has given it up.
#include <farcall/module.h>

FARCALL_EXPORT(scale, [](const farcall::Tensor& x, float factor) {
  farcall::Tensor y = x.unique() ? x : farcall::Tensor::Empty(x.shape(), x.dtype());
  const float* from = x.data<float>();
  float* to = y.data<float>();
  for (int64_t i = 0; i < x.size(); ++i) to[i] = factor * from[i];
  return y;
});
