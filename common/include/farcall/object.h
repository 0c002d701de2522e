// Shared ownership of the ABI's reference-counted objects.
#ifndef FARCALL_OBJECT_H_
#define FARCALL_OBJECT_H_

#include <concepts>
#include <string>
#include <string_view>
#include <utility>

#include "farcall/abi.h"
#include "farcall/error.h"

namespace farcall {
namespace internal {

// Marks a constructor that takes over a reference, with no change of count.
struct Adopt {};

// One allocation for a struct of the ABI and the C++ state behind it.
template <typename Abi, typename State>
struct Box : Abi {
  template <typename... Args>
  explicit Box(const char* type_key, Args&&... args) : Abi{}, state(std::forward<Args>(args)...) {
    this->header = {1, 0, type_key, [](FarcallObject* self) { delete From(self); }, nullptr};
  }

  static Box* From(void* object) { return static_cast<Box*>(static_cast<Abi*>(object)); }

  State state;
};

struct Opaque {
  FarcallObject header;
};

}  // namespace internal

// A reference to any object, local or remote. Like std::shared_ptr, it may be empty, copies share
// the object, and different references to one object may be used from different threads.
class ObjectRef {
 public:
  ObjectRef() = default;
  ObjectRef(internal::Adopt, FarcallValue owned) : raw_{owned.type_code, 0, owned.value} {}
  ObjectRef(const ObjectRef& other) : raw_(FarcallRetain(other.raw_)) {}
  ObjectRef(ObjectRef&& other) noexcept : raw_(other.Detach()) {}
  ObjectRef& operator=(ObjectRef other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~ObjectRef() { FarcallRelease(&raw_); }

  bool defined() const { return raw_.type_code != kFarcallNull; }
  bool is_remote() const { return defined() && (get()->flags & kFarcallRemote) != 0; }
  bool same_as(const ObjectRef& other) const { return get() == other.get(); }
  std::string_view type_key() const { return defined() ? get()->type_key : ""; }

  // References in this process. A callee that holds the only one may reuse the object.
  int use_count() const {
    return defined() ? static_cast<int>(__atomic_load_n(&get()->ref_count, __ATOMIC_ACQUIRE)) : 0;
  }
  bool unique() const { return use_count() == 1; }

  FarcallObject* get() const { return raw_.value.v_object; }

  // What each kind of reference says of itself: its name in signatures, and what it can refer to.
  static std::string TypeName() { return "object"; }
  static bool Holds(const FarcallValue& value) { return value.type_code > kFarcallBytes; }

 protected:
  template <typename Abi>
  ObjectRef(FarcallTypeCode code, Abi* owned) : raw_{code, 0, {.v_object = &owned->header}} {}

  template <typename Abi>
  Abi& abi() const {
    if (!defined()) throw Error(ErrorKind::kBadArgument, "an empty reference was used");
    return *reinterpret_cast<Abi*>(get());
  }

 private:
  friend class ArgValue;
  friend class RetValue;

  FarcallValue Detach() { return std::exchange(raw_, FarcallNull()); }

  FarcallValue raw_ = FarcallNull();
};

template <typename T>
concept AnyObjectRef = std::derived_from<T, ObjectRef>;

// An object of your own type, which clients hold by handle and pass back:
//
//   struct Counter {
//     static constexpr const char* kTypeKey = "example.Counter";
//     int count = 0;
//   };
//   Ref<Counter> counter = Ref<Counter>::Make();
//
// The key is all that tells types apart, so it must be unique among the modules that meet.
template <typename T>
class Ref : public ObjectRef {
 public:
  using ObjectRef::ObjectRef;

  template <typename... Args>
  static Ref Make(Args&&... args) {
    return Ref(kFarcallObject, new Box(T::kTypeKey, std::forward<Args>(args)...));
  }

  // Throws if the reference is empty or remote.
  T& operator*() const {
    if (is_remote()) {
      throw Error(ErrorKind::kBadArgument,
                  std::string(T::kTypeKey) + " lives on the device; pass it to a function there");
    }
    return Box::From(&abi<internal::Opaque>())->state;
  }
  T* operator->() const { return &**this; }

  static bool Holds(const FarcallValue& value) {
    return value.type_code == kFarcallObject &&
           std::string_view(value.value.v_object->type_key) == T::kTypeKey;
  }
  static constexpr const char* kTypeKey = T::kTypeKey;

 private:
  using Box = internal::Box<internal::Opaque, T>;
};

}  // namespace farcall

#endif  // FARCALL_OBJECT_H_
