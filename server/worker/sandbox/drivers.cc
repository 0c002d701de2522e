#include "server/worker/sandbox/drivers.h"

#include <glob.h>

namespace farcall::server {
namespace {

// The runtime, NVRTC and the headers that it reads.
constexpr const char* kCudaToolkits = "/usr/local/cuda*/{include,lib,lib64,targets}";

// Returns whether there were any.
bool AddMatches(const char* pattern, std::vector<std::string>& paths) {
  glob_t found = {};
  const bool any = glob(pattern, GLOB_BRACE, nullptr, &found) == 0;
  if (any) paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return any;
}

}  // namespace

DriverNeeds DriverNeeds::OfThisMachine() {
  DriverNeeds needs = {.readable = {"/etc/OpenCL"}};
  // The last three are those of Jetsons.
  if (AddMatches("/dev/{nvidia[0-9]*,nvidiactl,nvidia-uvm*,nvidia-caps,nvgpu,nvhost-*gpu,nvmap}",
                 needs.writable)) {
    needs.writable.emplace_back("/proc/self/task");  // It fails if it cannot name its threads.
    AddMatches("/proc/{devices,modules,driver/nvidia*,sys/vm/mmap_min_addr}", needs.readable);
    AddMatches("/sys/{bus/pci,devices/{pci*,platform,soc0,system/memory},module/nvidia*}",
               needs.readable);
    AddMatches(kCudaToolkits, needs.readable);
    needs.listens = true;
  }
  // Every maker's, under Windows's WSL 2. Their libraries are in /usr/lib/wsl.
  if (AddMatches("/dev/dxg", needs.writable)) {
    needs.writable.emplace_back("/proc/self/task");
    AddMatches("/proc/sys/vm/mmap_min_addr", needs.readable);
    AddMatches(kCudaToolkits, needs.readable);
    needs.listens = true;
  }
  // Mesa, Intel and AMD. libdrm finds the render nodes by listing their folder.
  if (AddMatches("/dev/{dri/renderD*,kfd}", needs.writable)) {
    needs.listable.emplace_back("/dev/dri");
    AddMatches("/sys/{class/{drm,kfd},devices/{pci*,platform,virtual/kfd}}", needs.readable);
  }
  // Arm's Mali, and Qualcomm's Adreno.
  if (AddMatches("/dev/{mali[0-9]*,kgsl-3d0}", needs.writable)) {
    AddMatches("/dev/{dma_heap/system,ion}", needs.writable);
  }
  return needs;
}

}  // namespace farcall::server
