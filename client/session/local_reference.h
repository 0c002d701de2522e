// A reference function that runs in this process, and answers the questions of a benchmark.
#ifndef FARCALL_CLIENT_SESSION_LOCAL_REFERENCE_H_
#define FARCALL_CLIENT_SESSION_LOCAL_REFERENCE_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/types/signature.h"
#include "farcall/function.h"
#include "farcall/v1/session.pb.h"

namespace farcall::client {

// It is immutable, and as thread-safe as its function is.
class LocalReference {
 public:
  // `signature` is that of the function to be checked, or empty. The reference's own signature says
  // only what it is called, and which parameters it takes: see common/types/untyped_call.h.
  LocalReference(PackedFunc function, const std::string& signature);

  const std::string& name() const { return name_; }

  // Gives what a call of the checked function should. The arguments are local, and their tensors
  // may be changed. Failure is thrown as a farcall::Error.
  RetValue Call(std::vector<RetValue>& arguments) const;

  // Fills in `answer`, with an error if need be, and gives its data.
  std::string Answer(const v1::InlineValues& question, std::string_view data,
                     v1::Answer& answer) const;

 private:
  RetValue CallBySignature(const types::Signature& signature, const types::Bindings& bindings,
                           std::span<const RetValue> arguments) const;

  const PackedFunc function_;
  std::string name_ = "the client's function";
  std::vector<std::string> required_;
  std::optional<types::Signature> signature_;
};

}  // namespace farcall::client

#endif  // FARCALL_CLIENT_SESSION_LOCAL_REFERENCE_H_
