// Shares tensors between Farcall and TVM. No element is ever copied.
#ifndef FARCALL_SERVER_LOADERS_TVM_PLUGIN_TENSORS_H_
#define FARCALL_SERVER_LOADERS_TVM_PLUGIN_TENSORS_H_

#include <memory>
#include <vector>

#include "farcall/tensor.h"
#include "server/loaders/tvm/plugin/runtime.h"

namespace farcall::server::tvm {

// A Farcall tensor, laid out as the C ABI lays out TVM's own. The Relax virtual machine and C++
// functions that take an ffi::Tensor refuse a bare DLTensor*.
struct TensorObject {
  TVMFFIObject header;
  DLTensor tensor;
  FarcallValue source;  // Borrowed while the object is lent, and owned otherwise.
  Shape strides;        // For a source that has none: TVM needs them.
};

// Lends tensors to TVM for the length of a call, with no allocation and no atomic operation unless
// the callee keeps one. Calls may nest. One thread uses it.
class TensorLender {
 public:
  size_t lent() const { return lent_; }

  // `tensor` must live until it is taken back.
  TVMFFIAny Lend(ArgValue tensor);
  // Takes back all but the first `keep` loans. One that TVM still holds becomes its own.
  void TakeBack(size_t keep);

 private:
  std::vector<std::unique_ptr<TensorObject>> objects_;  // The lent ones, then spares.
  size_t lent_ = 0;
};

Any TensorToTvm(ArgValue tensor);

// `object` is a TVM tensor. One that began in Farcall gives the very same Farcall object.
Tensor TensorFromTvm(const TVMFFIAny& object);

// Makes TVMFFIEnvTensorAlloc use the worker's memory, from which results are sent without a copy.
void InstallTensorAllocator();

}  // namespace farcall::server::tvm

#endif  // FARCALL_SERVER_LOADERS_TVM_PLUGIN_TENSORS_H_
