#include "server/linker/library_objects.h"

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"

namespace farcall::server {
namespace {

// Far more than can be sent to a client, and far less than would overflow the stack.
constexpr int kMostDepth = 1000;

// The objects whose `destroy` the worker has replaced with DestroyAdopted.
struct Adopted {
  struct Entry {
    void (*destroy)(FarcallObject*);
    std::shared_ptr<SharedLibrary> library;
  };

  static Adopted& Get() {
    static auto* const adopted = new Adopted;
    return *adopted;
  }

  absl::Mutex mutex;
  absl::flat_hash_map<const FarcallObject*, Entry> entries ABSL_GUARDED_BY(mutex);
};

void DestroyAdopted(FarcallObject* object) {
  Adopted::Entry entry;
  {
    Adopted& adopted = Adopted::Get();
    const absl::MutexLock lock(&adopted.mutex);
    entry = std::move(adopted.entries.extract(object).mapped());
  }
  object->destroy = entry.destroy;
  object->destroy(object);
}

bool IsContainer(ArgValue value) {
  return value.type_code() == kFarcallList || value.type_code() == kFarcallMap;
}

// Gives each object in `value` its share, and says whether a library made any of the data in it.
bool AdoptObjects(ArgValue value, SharedLibrary* callee, int depth) {
  if (depth > kMostDepth) {
    throw Error(ErrorKind::kWrongResult, Cat("the result nests more than ", kMostDepth, " deep"));
  }
  // Nobody knows what a pointer leads to, or how long it is used for.
  if (value.type_code() == kFarcallPointer && callee != nullptr) callee->KeepForever();
  if (value.type_code() < kFarcallString) return false;
  std::shared_ptr<SharedLibrary> maker = MakerOf(value);
  if (value.type_code() <= kFarcallBytes || IsContainer(value)) {
    bool copy = maker != nullptr;
    if (!IsContainer(value)) return copy;
    for (const RetValue& item : internal::Items(*value.ptr<FarcallList>())) {
      copy |= AdoptObjects(item, callee, depth + 1);
    }
    return copy;
  }
  if (maker == nullptr) return false;
  FarcallObject* object = value.value().v_object;
  Adopted& adopted = Adopted::Get();
  const absl::MutexLock lock(&adopted.mutex);
  if (object->destroy != DestroyAdopted) {
    adopted.entries[object] = {std::exchange(object->destroy, DestroyAdopted), std::move(maker)};
  }
  return false;
}

RetValue CopyData(ArgValue value) {
  if (!IsContainer(value)) return RetValue(value);  // That copies a string.
  std::vector<RetValue> items;
  for (const RetValue& item : internal::Items(*value.ptr<FarcallList>())) {
    items.push_back(CopyData(item));
  }
  if (value.type_code() == kFarcallList) {
    return value.As<List>().is_tuple() ? List::Tuple(std::move(items)) : List::Of(std::move(items));
  }
  FarcallList* map = internal::NewList("farcall.Map", std::move(items));
  return Map(internal::Adopt{}, {kFarcallMap, 0, {.v_object = &map->header}});
}

void NoteArgument(SharedLibrary& callee, ArgValue argument) {
  if (IsContainer(argument)) {
    for (const RetValue& item : internal::Items(*argument.ptr<FarcallList>())) {
      NoteArgument(callee, item);
    }
  } else if (argument.type_code() == kFarcallPointer) {
    callee.KeepForever();
  } else if (argument.type_code() >= kFarcallFunction && argument.type_code() != kFarcallComplex) {
    const std::shared_ptr<SharedLibrary> maker = MakerOf(argument);
    if (maker.get() == &callee) return;
    callee.KeepForever();
    if (maker == nullptr) return;
    maker->KeepForever();
    callee.context().AlsoWatch(maker->context());
    maker->context().AlsoWatch(callee.context());
  }
}

}  // namespace

RetValue AdoptResult(RetValue result, SharedLibrary* callee) {
  return AdoptObjects(result, callee, 0) ? CopyData(result) : std::move(result);
}

std::shared_ptr<SharedLibrary> MakerOf(ArgValue object) {
  const FarcallObject* header = object.value().v_object;
  if (header->destroy == DestroyAdopted) {
    Adopted& adopted = Adopted::Get();
    const absl::MutexLock lock(&adopted.mutex);
    return adopted.entries.at(header).library;
  }
  // A module in C may give `free` as the destructor, but the key is then its own.
  std::shared_ptr<SharedLibrary> maker =
      SharedLibrary::Containing(reinterpret_cast<const void*>(header->destroy));
  return maker != nullptr ? maker : SharedLibrary::Containing(header->type_key);
}

void NoteArguments(SharedLibrary& callee, PackedArgs args) {
  for (size_t i = 0; i < args.size(); ++i) NoteArgument(callee, ArgValue(args.data()[i]));
}

}  // namespace farcall::server
