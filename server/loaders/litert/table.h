// FlatBuffers tables, read by field id. FlatBuffers' verifier checks each part as it is reached,
// and one that fails is thrown as kBadModule.
#ifndef FARCALL_SERVER_LOADERS_LITERT_TABLE_H_
#define FARCALL_SERVER_LOADERS_LITERT_TABLE_H_

#include <flatbuffers/flatbuffers.h>

#include <bit>
#include <cstring>
#include <string_view>
#include <vector>

#include "common/value/status.h"

namespace farcall::server::litert {

static_assert(std::endian::native == std::endian::little);

// A place in the file, in bytes from its start. Nothing is at 0.
using Position = uint32_t;

template <typename... Pieces>
Error Damaged(const Pieces&... pieces) {
  return Error(ErrorKind::kBadModule, Cat("the model is truncated or damaged: ", pieces...));
}

// Borrows the bytes, which must be aligned and under 2 GiB.
class FlatFile {
 public:
  explicit FlatFile(std::string_view bytes)
      : begin_(reinterpret_cast<const uint8_t*>(bytes.data())),
        verifier_(begin_, bytes.size()),
        allowance_(kMostRereading * uint64_t{bytes.size()}) {}

 private:
  friend class Table;

  // Tables may share their parts, so a small file could otherwise unfold into gigabytes.
  static constexpr uint64_t kMostRereading = 16;

  const uint8_t* const begin_;
  flatbuffers::Verifier verifier_;
  uint64_t allowance_;
};

// An absent table has only absent fields, and an absent vector or string is empty.
class Table {
 public:
  static Table Root(FlatFile& file) { return {file, Table(file, 0).Follow(0)}; }

  Table(FlatFile& file, Position position) : file_(&file), position_(position) {
    if (position == 0) return;
    Require(file.verifier_.VerifyTableStart(file.begin_ + position), position);
    file.verifier_.EndTable();
  }

  Position position() const { return position_; }

  template <typename T>
  T Scalar(int field, T absent = 0) const {
    const Position at = PositionOfField(field);
    if (at == 0) return absent;
    Require(file_->verifier_.Verify<T>(at), at);
    return flatbuffers::ReadScalar<T>(file_->begin_ + at);
  }

  // Where the field's table, vector or string is, or 0.
  Position Target(int field) const {
    const Position at = PositionOfField(field);
    return at == 0 ? 0 : Follow(at);
  }

  Table Child(int field) const { return {*file_, Target(field)}; }

  std::vector<Table> Children(int field) const {
    const size_t count = Bytes(field, sizeof(Position)).size() / sizeof(Position);
    const Position length = Target(field);
    std::vector<Table> children;
    for (size_t i = 1; i <= count; ++i) {
      children.emplace_back(*file_, Follow(length + i * sizeof(Position)));
    }
    return children;
  }

  // Of a vector or a string.
  std::string_view Bytes(int field, size_t element_size = 1) const {
    const Position at = Target(field);
    if (at == 0) return {};
    size_t end = 0;
    Require(file_->verifier_.VerifyVectorOrString(file_->begin_ + at, element_size, &end), at);
    if (end - at > file_->allowance_) throw Damaged("its parts refer to each other too often");
    file_->allowance_ -= end - at;
    const char* const begin = reinterpret_cast<const char*>(file_->begin_);
    return {begin + at + sizeof(Position), begin + end};
  }

  template <typename T>
  std::vector<T> Vector(int field) const {
    const std::string_view bytes = Bytes(field, sizeof(T));
    std::vector<T> items(bytes.size() / sizeof(T));
    if (!items.empty()) std::memcpy(items.data(), bytes.data(), bytes.size());
    return items;
  }

 private:
  static void Require(bool verified, Position at) {
    if (!verified) throw Damaged("FlatBuffers' verifier refuses what is at byte ", at);
  }

  Position PositionOfField(int field) const {
    if (position_ == 0) return 0;
    const auto* table = reinterpret_cast<const flatbuffers::Table*>(file_->begin_ + position_);
    const auto offset = table->GetOptionalFieldOffset(flatbuffers::FieldIndexToOffset(field));
    return offset == 0 ? 0 : position_ + offset;
  }

  Position Follow(Position at) const {
    const flatbuffers::uoffset_t offset = file_->verifier_.VerifyOffset(at);
    Require(offset != 0, at);
    return at + offset;
  }

  FlatFile* file_;
  Position position_;
};

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_TABLE_H_
