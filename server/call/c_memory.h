// Turns values into C's data, as a prototype lays it out, and back. docs/functions.md has the
// rules.
#ifndef FARCALL_SERVER_CALL_C_MEMORY_H_
#define FARCALL_SERVER_CALL_C_MEMORY_H_

#include <string>
#include <vector>

#include "farcall/containers.h"
#include "farcall/tensor.h"
#include "farcall/v1/prototype.pb.h"

namespace farcall::server {

// The memory behind the pointers of one call. A tensor is pointed to where it is. Any other value,
// such as a number, a struct or a table of rows, gets a *cell*, which is a small tensor of its own
// and so has canaries too.
//
// The invocation owns it, and one thread uses it at a time. It borrows the types and values that it
// is given. Failure is thrown, in words that can follow the parameter's name.
class CMemory {
 public:
  struct Cell {
    Tensor memory;
    const v1::CType* type;  // Of each element.
    enum { kOne, kList, kString, kBytes, kRows } holds;
    Tensor rows;        // With kRows, the tensor that the pointers lead into.
    size_t parameter;   // The one that it was made for.
    std::string first;  // What it held before the first run, if the function may change it.
  };

  // Says which parameter the next values are for, and whether the function may change them.
  void BeginParameter(size_t index, bool may_change) {
    parameter_ = index;
    may_change_ = may_change;
  }

  // Writes `value` to the `type.size()` bytes at `place`, which must be zero.
  void Store(const v1::CType& type, ArgValue value, char* place);
  // Puts `value` in a new cell, and gives its address.
  void* StoreInCell(const v1::CType& type, ArgValue value);
  // The same for what the function is to write. A number starts as poison, and the rest as zero.
  void* NewOutput(const v1::CType& type);

  // A pointer that leads to one of the call's tensors or cells is read as what is there.
  RetValue Load(const v1::CType& type, const char* place, int depth = 0) const;

  // Gives the cells that the function may change their first contents.
  void Reset() const;
  bool needs_reset() const { return needs_reset_; }
  const std::vector<Cell>& cells() const { return cells_; }

 private:
  void* PointerFor(const v1::CType& pointer, ArgValue value);
  void* PointerToTensor(const v1::CType& pointer, const Tensor& tensor);
  void* PointerToRows(const v1::CType& pointer, const Tensor& tensor, int axis, char* data);
  void* PointerToBytes(const v1::CType& pointer, ArgValue value);
  void* PointerToList(const v1::CType& pointer, const List& items);
  void StoreArray(const v1::CType& type, ArgValue value, char* place);
  void StoreStruct(const v1::CType& type, ArgValue value, char* place);
  void* AddCell(Cell cell, const std::string& bytes);

  RetValue LoadPointer(const v1::CType& type, void* address, int depth) const;
  RetValue LoadItems(const v1::CType& item, const char* place, uint64_t count, int depth) const;

  size_t parameter_ = 0;
  bool may_change_ = false;
  bool needs_reset_ = false;
  std::vector<Cell> cells_;
  std::vector<Tensor> tensors_;  // Those that have been pointed to.
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_C_MEMORY_H_
