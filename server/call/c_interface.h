// A prototype as libffi needs it. libffi knows each machine's calling convention.
#ifndef FARCALL_SERVER_CALL_C_INTERFACE_H_
#define FARCALL_SERVER_CALL_C_INTERFACE_H_

#include <ffi.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "common/value/status.h"
#include "farcall/v1/prototype.pb.h"

namespace farcall::server {

// The arguments of a call lie in an array of words, each from the start of a word. It never changes
// once it is made, so any thread may use it.
class CInterface {
 public:
  // Fails for a type that cannot be passed by value.
  static absl::StatusOr<std::unique_ptr<const CInterface>> Create(const v1::Prototype& prototype);

  size_t argument_words() const { return argument_words_; }
  size_t result_words() const { return result_words_; }
  size_t FirstWordOf(size_t parameter) const { return first_words_[parameter]; }

  // Whether each argument and the result fit one register, so that a DirectCall can do the work.
  bool has_only_words() const { return has_only_words_; }
  // Sorts the arguments into those of a function that takes only `integers` and then `reals`, and
  // gets them in the same registers. False if they do not fit, or only libffi can make the call.
  bool Spread(std::span<const uint64_t> arguments, std::span<intptr_t> integers,
              std::span<double> reals) const;

  // The callee may change the words of a struct.
  void Call(void* function, std::span<uint64_t> arguments, std::span<uint64_t> result) const;

 private:
  struct Aggregate {
    ffi_type type = {0, 0, FFI_TYPE_STRUCT, nullptr};
    std::vector<ffi_type*> elements;
  };

  absl::StatusOr<ffi_type*> TypeOf(const v1::CType& type);
  absl::StatusOr<ffi_type*> StructOf(const v1::CType& type);
  void Add(ffi_type* type, size_t word);

  std::deque<Aggregate> aggregates_;
  std::vector<size_t> first_words_;  // One for each parameter.
  // One of each for every argument that libffi is given.
  std::vector<ffi_type*> types_;
  std::vector<size_t> words_;
  size_t argument_words_ = 0;
  size_t result_words_ = 0;
  bool has_only_words_ = true;
  bool is_variadic_ = false;
  int integer_registers_ = 0;  // Those that the arguments so far take on x86-64.
  int real_registers_ = 0;
  mutable ffi_cif cif_ = {};  // libffi only reads it.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_C_INTERFACE_H_
