// SHA-256, by which modules and files are cached.
#ifndef FARCALL_COMMON_WIRE_SHA256_H_
#define FARCALL_COMMON_WIRE_SHA256_H_

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace farcall {

class Sha256 {
 public:
  static constexpr size_t kSize = 32;

  Sha256();

  Sha256& Add(std::string_view bytes);
  // The digest, as kSize raw bytes. Call it once.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace farcall

#endif  // FARCALL_COMMON_WIRE_SHA256_H_
