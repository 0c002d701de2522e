#include "server/loaders/kernels/report.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "server/devices/cpu.h"
#include "server/devices/registry.h"

namespace farcall::server::kernels {
namespace {

constexpr size_t kFewestCopies = 3;
constexpr size_t kMostCopies = 25;

// By the host's clock, because a program waits for a copy. The median leaves out the first, which
// touches new pages.
absl::StatusOr<double> MedianCopyNs(Device& device, const Tensor& from, const Tensor& to,
                                    double budget_ns) {
  std::vector<double> times;
  for (double spent_ns = 0;
       times.size() < kFewestCopies || (times.size() < kMostCopies && spent_ns < budget_ns);
       spent_ns += times.back()) {
    const auto began = std::chrono::steady_clock::now();
    FARCALL_RETURN_IF_ERROR(device.Copy(from, to));
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - began;
    times.push_back(took.count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

void ReportResources(const KernelResources& resources, v1::Profile& profile) {
  v1::KernelProfile& kernel = *profile.mutable_kernel();
  if (resources.registers) kernel.set_registers(*resources.registers);
  if (resources.local_bytes) kernel.set_local_bytes(*resources.local_bytes);
  if (resources.private_bytes) kernel.set_private_bytes(*resources.private_bytes);
  if (resources.spill_bytes) kernel.set_spill_bytes(*resources.spill_bytes);
  if (resources.most_block_threads) kernel.set_most_block_threads(*resources.most_block_threads);
  if (resources.warp_threads) kernel.set_warp_threads(*resources.warp_threads);
  if (resources.occupancy) kernel.set_occupancy(*resources.occupancy);
  kernel.set_occupancy_limit(resources.occupancy_limit);
  if (!resources.note.empty()) profile.add_notes(resources.note);
}

absl::Status ReportTransfers(std::span<const Operand> operands, uint64_t budget_ns,
                             v1::KernelProfile& profile) {
  const double share_ns =
      static_cast<double>(budget_ns) / static_cast<double>(2 * operands.size() + 1);
  std::set<const void*> uploaded;
  std::set<const void*> downloaded;
  for (const auto& [name, role, tensor] : operands) {
    FARCALL_ASSIGN_OR_RETURN(Device * device, FindDevice(tensor.device()));
    FARCALL_ASSIGN_OR_RETURN(const Tensor host, Cpu().Allocate(tensor.shape(), tensor.dtype()));
    FARCALL_ASSIGN_OR_RETURN(const Tensor placed, device->Allocate(tensor.shape(), tensor.dtype()));
    FARCALL_RETURN_IF_ERROR(device->Copy(tensor, host));
    if (role != Operand::Role::kOut && uploaded.insert(tensor.dl().data).second) {
      FARCALL_ASSIGN_OR_RETURN(const double ns, MedianCopyNs(*device, host, placed, share_ns));
      profile.set_upload_ns(profile.upload_ns() + ns);
      profile.set_upload_bytes(profile.upload_bytes() + tensor.byte_size());
    }
    const bool is_result = role == Operand::Role::kOut || role == Operand::Role::kInOut;
    if (is_result && downloaded.insert(tensor.dl().data).second) {
      FARCALL_ASSIGN_OR_RETURN(const double ns, MedianCopyNs(*device, tensor, host, share_ns));
      profile.set_download_ns(profile.download_ns() + ns);
      profile.set_download_bytes(profile.download_bytes() + tensor.byte_size());
    }
  }
  return absl::OkStatus();
}

}  // namespace farcall::server::kernels
