// As much of the ZIP format as .npz files use: stored and deflated members, of any size. Failure is
// thrown as a farcall::Error. Any thread may call these functions.
#ifndef FARCALL_CLIENT_WORKLOAD_ZIP_H_
#define FARCALL_CLIENT_WORKLOAD_ZIP_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/posix/file.h"

namespace farcall::workload {

// Bytes, and what keeps them in memory.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<void> owner;
};

// It borrows from its archive.
struct ZipMember {
  // Checks the member's checksum. A stored one is not copied.
  SharedBytes Unpack(std::shared_ptr<void> archive) const;

  std::string_view name;
  std::string_view packed;
  uint64_t size = 0;
  uint32_t checksum = 0;
  uint16_t method = 0;
};

std::vector<ZipMember> ListZip(std::string_view archive);

// Writes stored members one after another. It borrows the file.
class ZipWriter {
 public:
  explicit ZipWriter(OutputFile& file) : file_(file) {}

  // The member's contents are `header` and then `data`.
  void Add(const std::string& name, std::string_view header, std::string_view data);
  void Finish();

 private:
  void Append(std::string_view bytes);

  OutputFile& file_;
  uint64_t size_ = 0;
  uint64_t count_ = 0;
  std::string directory_;
};

}  // namespace farcall::workload

#endif  // FARCALL_CLIENT_WORKLOAD_ZIP_H_
