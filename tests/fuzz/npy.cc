// NumPy's files, as the client reads and writes them.
#include "client/workload/npy.h"

#include <sys/mman.h>

#include <algorithm>

#include "common/posix/file.h"
#include "common/value/elements.h"
#include "tests/fuzz/target.h"

namespace farcall::fuzz {
namespace {

bool RunNpy(std::string_view input) {
  const Fd file(memfd_create("npy", MFD_CLOEXEC));
  ThrowIfError(WriteAll(file.get(), input));
  const std::string path = Cat("/proc/self/fd/", file.get());
  Catch([&] { ReadNpy(path); }).IgnoreError();
  const auto tensor = Catch([&] { return workload::ReadNpyArray(path); });
  if (!tensor.ok()) return false;

  static const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  workload::WriteNpy(folder.path() / "copy.npy", *tensor);
  const Tensor copy = workload::ReadNpyArray(folder.path() / "copy.npy");
  Demand(copy.shape() == tensor->shape() && internal::Same(copy.dtype(), tensor->dtype()) &&
             std::ranges::equal(BytesOf(copy), BytesOf(*tensor)),
         "what is written reads back");
  return true;
}

std::string NpyFile(char version, const std::string& header, size_t data_size) {
  std::string file = "\x93NUMPY";
  file += {version, 0, static_cast<char>(header.size()), 0};
  if (version > 1) file.append(2, '\0');
  return file + header + std::string(data_size, '\1');
}

std::vector<std::string> NpySeeds() {
  return {
      NpyFile(1, "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }\n", 24),
      NpyFile(1, "{'descr': '|i1', 'fortran_order': False, 'shape': (2,)} # farcall-v1 int8x2", 2),
      NpyFile(2, "{'descr': '>c8', 'fortran_order': True, 'shape': (2L, 1, 2)}", 32),
      NpyFile(3, R"({"shape": (), "descr": "|b1", "fortran_order": False})", 1),
      NpyFile(1, "{'descr': '>i2', 'fortran_order': True, 'shape': (4000000, 0, 7)}", 0)};
}

}  // namespace

Target NpyTarget() { return {"npy", RunNpy, NpySeeds}; }

}  // namespace farcall::fuzz
