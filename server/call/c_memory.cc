#include "server/call/c_memory.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "absl/strings/str_join.h"
#include "common/types/c_type.h"
#include "common/value/elements.h"
#include "server/call/c_numbers.h"
#include "server/ipc/guards.h"

namespace farcall::server {
namespace {

using v1::CType;

// A function may have made its cells point to each other.
constexpr int kMostPointersFollowed = 8;

// Puts where it happened before the words of a failure.
template <typename Body>
void NamingPart(const std::string& part, Body body) {
  const absl::Status status = Catch(body);
  if (!status.ok()) throw Error(KindOf(status), Cat(part, " ", status.message()));
}

// A pointer to an array, as in `double a[][64]`, fixes the tensor's last axes.
void CheckRows(const CType& pointer, const Tensor& tensor) {
  Shape wanted;
  const CType* row = &pointer.target();
  for (; row->kind() == CType::ARRAY; row = &row->target())
    wanted.push_back(static_cast<int64_t>(row->count()));
  if (row->kind() != CType::NUMBER) return;
  if (row->dtype().code() == kDLComplex) wanted.push_back(2);
  if (wanted.empty()) return;
  Shape given = tensor.shape();
  if (tensor.dtype().lanes > 1) given.push_back(tensor.dtype().lanes);
  if (tensor.dtype().code == kDLComplex) given.push_back(2);
  const auto agree = [](int64_t size, int64_t actual) { return size == 0 || size == actual; };
  const uint64_t row_bytes = pointer.target().size();
  const bool fits = given.size() > wanted.size()
                        ? std::equal(wanted.rbegin(), wanted.rend(), given.rbegin(), agree)
                        : row_bytes == 0 || tensor.byte_size() % row_bytes == 0;
  if (!fits) RefuseFor(pointer, tensor, "its rows have another length");
}

bool IsByteOrUnknown(const CType& type) {
  return type.kind() == CType::VOID || type.kind() == CType::OPAQUE ||
         (type.kind() == CType::NUMBER && type.size() == 1);
}

}  // namespace

void CMemory::Store(const CType& type, ArgValue value, char* place) {
  switch (type.kind()) {
    case CType::NUMBER:
      return StoreNumber(type, value, place);
    case CType::POINTER: {
      const void* address = PointerFor(type, value);
      std::memcpy(place, &address, sizeof(address));
      return;
    }
    case CType::ARRAY:
      return StoreArray(type, value, place);
    case CType::STRUCT:
      return StoreStruct(type, value, place);
    default:
      RefuseFor(type, value, "Farcall cannot make a value of that type");
  }
}

void* CMemory::PointerFor(const CType& pointer, ArgValue value) {
  const CType& target = pointer.target();
  if (value.is_null() && pointer.is_reference()) RefuseFor(pointer, value);
  if (value.is_null() || value.type_code() == kFarcallPointer) return value.As<void*>();
  if (value.IsObjectRef<Tensor>()) return PointerToTensor(pointer, value.As<Tensor>());
  const bool is_one_value = pointer.is_reference() && target.kind() != CType::POINTER;
  if (is_one_value) return StoreInCell(target, value);
  if (internal::ReadBytes(value)) return PointerToBytes(pointer, value);
  if (target.size() == 0 || target.kind() == CType::OPAQUE) RefuseFor(pointer, value);
  if (value.IsObjectRef<List>()) return PointerToList(pointer, value.As<List>());
  if (target.kind() == CType::STRUCT && value.IsObjectRef<Map>()) return StoreInCell(target, value);
  // A number for a const pointer is more likely a slip in the order of the arguments.
  if (target.kind() != CType::NUMBER || target.is_const()) {
    RefuseFor(pointer, value, target.kind() == CType::NUMBER ? "pass a tensor or a list" : "");
  }
  return StoreInCell(target, value);
}

void* CMemory::PointerToTensor(const CType& pointer, const Tensor& tensor) {
  if (!tensor.is_contiguous()) {
    throw Error(ErrorKind::kBadArgument,
                "has gaps, but a plain C function needs contiguous row-major data");
  }
  if (tensor.device().device_type == kDLOpenCL) {
    throw Error(ErrorKind::kBadArgument,
                Cat("is on ", ToString(tensor.device()),
                    ", where it has no address to give a plain C function"));
  }
  if (pointer.target().kind() == CType::POINTER) {
    return PointerToRows(pointer, tensor, 0, static_cast<char*>(tensor.data()));
  }
  const bool is_object = pointer.is_reference() && pointer.target().kind() == CType::OPAQUE;
  if (is_object || !types::HoldsElements(pointer.target(), tensor.dtype()))
    RefuseFor(pointer, tensor);
  CheckRows(pointer, tensor);
  tensors_.push_back(tensor);
  return tensor.data();
}

// Each star but the last takes one axis.
void* CMemory::PointerToRows(const CType& pointer, const Tensor& tensor, int axis, char* data) {
  const CType& row = pointer.target();
  if (row.kind() != CType::POINTER) {
    if (!types::HoldsElements(row, tensor.dtype())) RefuseFor(pointer, tensor);
    return data;
  }
  if (axis + 1 >= tensor.ndim()) RefuseFor(pointer, tensor, "it needs an axis for each star");
  const int64_t count = tensor.shape()[axis];
  const int64_t stride =
      internal::Strides(tensor.dl())[axis] * (tensor.dtype().bits / 8 * tensor.dtype().lanes);
  std::string table(count * sizeof(void*), 0);
  for (int64_t i = 0; i < count; ++i) {
    const void* address = PointerToRows(row, tensor, axis + 1, data + i * stride);
    std::memcpy(&table[i * sizeof(address)], &address, sizeof(address));
  }
  return AddCell({.type = &row, .holds = Cell::kRows, .rows = tensor}, table);
}

void* CMemory::PointerToBytes(const CType& pointer, ArgValue value) {
  const CType& target = pointer.target();
  const bool fits = value.type_code() == kFarcallBytes ? target.kind() != CType::POINTER
                                                       : IsByteOrUnknown(target);
  if (!fits) RefuseFor(pointer, value);
  const auto bytes = value.As<std::string_view>();
  if (!may_change_ || target.is_const()) return const_cast<char*>(bytes.data());
  const auto holds = value.type_code() == kFarcallBytes ? Cell::kBytes : Cell::kString;
  return AddCell({.type = &target, .holds = holds}, std::string(bytes) + '\0');
}

void* CMemory::PointerToList(const CType& pointer, const List& items) {
  const CType& item = pointer.target();
  // A list of pointers ends in a null one, as argv does.
  std::string bytes((items.size() + (item.kind() == CType::POINTER ? 1 : 0)) * item.size(), 0);
  for (size_t i = 0; i < items.size(); ++i) {
    NamingPart(Cat("[", i, "]"), [&] { Store(item, items[i], &bytes[i * item.size()]); });
  }
  return AddCell({.type = &item, .holds = Cell::kList}, bytes);
}

void CMemory::StoreArray(const CType& type, ArgValue value, char* place) {
  const CType& item = type.target();
  std::optional<std::string_view> bytes;
  if (item.size() == 1) bytes = internal::ReadBytes(value);
  if (value.IsObjectRef<Tensor>()) {
    const auto tensor = value.As<Tensor>();
    if (IsOnHost(tensor) && tensor.is_contiguous() && types::HoldsElements(type, tensor.dtype())) {
      bytes = {BytesOf(tensor).data(), BytesOf(tensor).size()};
    }
  }
  if (!bytes && !value.IsObjectRef<List>()) RefuseFor(type, value);
  const uint64_t size = bytes ? bytes->size() : value.As<List>().size() * item.size();
  if (size > type.size() || item.size() == 0) RefuseFor(type, value, "it is too long");
  if (bytes) {
    std::ranges::copy(*bytes, place);
    return;
  }
  const auto items = value.As<List>();
  for (size_t i = 0; i < items.size(); ++i) {
    NamingPart(Cat("[", i, "]"), [&] { Store(item, items[i], place + i * item.size()); });
  }
}

void CMemory::StoreStruct(const CType& type, ArgValue value, char* place) {
  if (!value.IsObjectRef<Map>()) RefuseFor(type, value, "a struct is passed as a map");
  const Map fields = value.As<Map>();
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto member = std::ranges::find(type.members(), fields.key(i), &CType::Member::name);
    if (member == type.members().end()) {
      const auto add_name = [](std::string* out, const CType::Member& known) {
        *out += known.name();
      };
      throw Error(ErrorKind::kBadArgument,
                  Cat("has the key '", fields.key(i), "', but the fields of ", type.spelling(),
                      " are ", absl::StrJoin(type.members(), ", ", add_name)));
    }
    NamingPart("." + member->name(), [&] {
      member->bit_size() != 0 ? StoreBits(*member, fields.value(i), place)
                              : Store(member->type(), fields.value(i), place + member->offset());
    });
  }
}

void* CMemory::StoreInCell(const CType& type, ArgValue value) {
  std::string bytes(type.size(), 0);
  Store(type, value, bytes.data());
  return AddCell({.type = &type, .holds = Cell::kOne}, bytes);
}

void* CMemory::NewOutput(const CType& type) {
  if (type.kind() != CType::NUMBER)
    return AddCell({.type = &type, .holds = Cell::kOne}, std::string(type.size(), 0));
  const Tensor number = Tensor::Empty({}, types::DataTypeOfNumber(type));
  std::ranges::fill(BytesOf(number), ipc::kPoison);
  return cells_.emplace_back(Cell{number, &type, Cell::kOne, {}, parameter_}).memory.data();
}

void* CMemory::AddCell(Cell cell, const std::string& bytes) {
  cell.memory = Tensor::Empty({std::ssize(bytes)}, DataTypeOf<uint8_t>());
  std::ranges::copy(bytes, BytesOf(cell.memory).begin());
  cell.parameter = parameter_;
  if (may_change_ && !cell.type->is_const() && cell.holds != Cell::kRows) cell.first = bytes;
  needs_reset_ |= !cell.first.empty();
  return cells_.emplace_back(std::move(cell)).memory.data();
}

void CMemory::Reset() const {
  for (const Cell& cell : cells_) {
    if (!cell.first.empty()) std::memcpy(cell.memory.data(), cell.first.data(), cell.first.size());
  }
}

RetValue CMemory::Load(const CType& type, const char* place, int depth) const {
  if (type.kind() == CType::NUMBER) return LoadNumber(type, place);
  if (type.kind() == CType::POINTER) {
    void* address = nullptr;
    std::memcpy(&address, place, sizeof(address));
    return LoadPointer(type, address, depth);
  }
  if (type.kind() == CType::ARRAY) {
    if (type.target().is_character()) return std::string_view(place, strnlen(place, type.size()));
    return LoadItems(type.target(), place,
                     type.size() / std::max<uint64_t>(type.target().size(), 1), depth);
  }
  if (type.kind() != CType::STRUCT) return {};
  std::map<std::string, RetValue> fields;
  for (const CType::Member& member : type.members()) {
    fields[member.name()] = member.bit_size() != 0
                                ? LoadBits(member, place)
                                : Load(member.type(), place + member.offset(), depth);
  }
  return Map::Of(std::move(fields));
}

RetValue CMemory::LoadPointer(const CType& type, void* address, int depth) const {
  if (address == nullptr) return {};
  for (const Tensor& tensor : tensors_) {
    if (tensor.data() == address) return tensor;
  }
  for (const Cell& cell : cells_) {
    if (cell.memory.data() != address || depth >= kMostPointersFollowed) continue;
    const std::span<const char> bytes = BytesOf(cell.memory);
    if (cell.holds == Cell::kRows) return cell.rows;
    if (cell.holds == Cell::kOne) return Load(*cell.type, bytes.data(), depth + 1);
    if (cell.holds == Cell::kBytes) return Bytes{{bytes.data(), bytes.size() - 1}};
    if (cell.holds == Cell::kString)
      return std::string_view(bytes.data(), strnlen(bytes.data(), bytes.size()));
    const uint64_t count =
        bytes.size() / cell.type->size() - (cell.type->kind() == CType::POINTER ? 1 : 0);
    return LoadItems(*cell.type, bytes.data(), count, depth + 1);
  }
  // A `char*` that is not const is as likely a buffer, which need not end in a NUL.
  if (type.target().is_character() && type.target().is_const())
    return static_cast<const char*>(address);
  return address;
}

RetValue CMemory::LoadItems(const CType& item, const char* place, uint64_t count, int depth) const {
  std::vector<RetValue> items;
  items.reserve(count);
  for (uint64_t i = 0; i < count; ++i) items.push_back(Load(item, place + i * item.size(), depth));
  return List::Of(std::move(items));
}

}  // namespace farcall::server
