// What is known of a kernel's parameters, and whether a signature agrees with it.
#ifndef FARCALL_SERVER_LOADERS_KERNELS_PROTOTYPE_H_
#define FARCALL_SERVER_LOADERS_KERNELS_PROTOTYPE_H_

#include <optional>
#include <string>
#include <vector>

#include "common/types/cxx_name.h"
#include "common/types/signature.h"
#include "server/devices/device.h"

namespace farcall::server::kernels {

// A plain value, which any thread may read.
class Prototype {
 public:
  // Joins what the driver tells with the types in a C++ kernel's name.
  Prototype(const Program& program, const types::NamedFunction& kernel, DLDeviceType language);

  // Fails unless the kernel can take each parameter as the signature has it.
  absl::Status Check(const types::Signature& signature) const;
  // Fails if a tensor has elements that the kernel would misread. `call` fits the signature.
  absl::Status CheckElements(const KernelCall& call) const;

  // "(float* x, int n)". Empty unless the types are known.
  std::string Text() const;

 private:
  DLDeviceType language_;
  std::optional<std::vector<KernelParameter>> parameters_;
};

}  // namespace farcall::server::kernels

#endif  // FARCALL_SERVER_LOADERS_KERNELS_PROTOTYPE_H_
