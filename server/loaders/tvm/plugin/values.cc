// Scalars are copied, containers are rebuilt, and all else is wrapped so that the two sides share
// it. A wrapper that returns to the side that it came from is taken off.
#include "server/loaders/tvm/plugin/values.h"

#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/container/fixed_array.h"
#include "common/value/status.h"
#include "server/loaders/tvm/plugin/tensors.h"

namespace farcall::server::tvm {
namespace {

// TVM's mutable lists can hold themselves, so conversion must stop somewhere.
constexpr int kMaxDepth = 64;
// Calls with more arguments than this allocate.
constexpr size_t kInlineArguments = 16;

void CheckDepth(int depth) {
  if (depth <= kMaxDepth) return;
  throw Error(ErrorKind::kBadArgument,
              Cat("a container nests more than ", kMaxDepth, " deep, or holds itself"));
}

// TVM's values, held by Farcall.

// A Farcall object of the ABI's type `Abi` that owns a TVM one.
template <typename Abi>
struct Held : Abi {
  Held(const char* type_key, Any object) : Abi{}, object(std::move(object)) {
    this->header = {1, 0, type_key, Destroy, nullptr};
  }

  static Held* From(void* self) { return static_cast<Held*>(static_cast<Abi*>(self)); }
  static void Destroy(FarcallObject* self) { delete From(self); }

  // The TVM object in `value`, or null if `value` is something else.
  static const Any* In(ArgValue value) {
    FarcallObject* header = value.value().v_object;
    return header->destroy == Destroy ? &From(header)->object : nullptr;
  }

  template <AnyObjectRef T>
  T Adopt(FarcallTypeCode code) {
    return T(internal::Adopt{}, {code, 0, {.v_object = &this->header}});
  }

  Any object;
};

struct ModuleWithNames : FarcallModule {
  std::vector<std::string> likely_names;
};

using HeldFunction = Held<FarcallFunction>;
using HeldModule = Held<ModuleWithNames>;
using HeldObject = Held<internal::Opaque>;

PackedFunc FunctionFromTvm(Any function) {
  auto* held = new HeldFunction("farcall.Function", std::move(function));
  held->call = [](void* self, FarcallValue* args, size_t count, FarcallValue* result) {
    return internal::Guard(result, [&] {
      const Any returned = CallTvm(HeldFunction::From(self)->object, PackedArgs(args, count));
      return returned.is_none() ? RetValue() : FromTvm(returned.raw());
    });
  };
  return held->Adopt<PackedFunc>(kFarcallFunction);
}

// None if neither the module nor its imports have the function.
Any FindIn(const Any& module, std::string_view name) {
  return Call(Global("ffi.ModuleGetFunction"),
              {module.raw(), Any::String(name).raw(), Integer(1, kTVMFFIBool)});
}

RetValue ListFromTvm(const TVMFFIAny& sequence, int depth) {
  const auto& cell = *reinterpret_cast<const TVMFFISeqCell*>(sequence.v_obj + 1);
  std::vector<RetValue> items;
  items.reserve(cell.size);
  for (const TVMFFIAny& item : std::span(static_cast<const TVMFFIAny*>(cell.data), cell.size)) {
    items.push_back(FromTvm(item, depth + 1));
  }
  return List::Of(std::move(items));
}

// Farcall's maps have strings for keys. Any other map stays opaque.
RetValue MapFromTvm(const TVMFFIAny& map, int depth) {
  enum Command { kKey, kValue, kAdvance };
  const std::string_view type = map.type_index == kTVMFFIMap ? "ffi.Map" : "ffi.Dict";
  const int64_t size = Call(Global(Cat(type, "Size")), {map}).raw().v_int64;
  const Any cursor = Call(Global(Cat(type, "ForwardIterFunctor")), {map});
  std::map<std::string, RetValue> entries;
  for (int64_t i = 0; i < size; ++i, Call(cursor, {Integer(kAdvance)})) {
    const Any key = Call(cursor, {Integer(kKey)});
    if (key.raw().type_index != kTVMFFIStr && key.raw().type_index != kTVMFFISmallStr) {
      return OpaqueFromTvm(Any::Copy(map));
    }
    entries.emplace(FromTvm(key.raw()).As<std::string>(),
                    FromTvm(Call(cursor, {Integer(kValue)}).raw(), depth + 1));
  }
  return Map::Of(std::move(entries));
}

// Farcall's values, held by TVM.

// A module or an opaque object. TVM's modules are C++ classes, which its C ABI cannot make.
struct ForeignObject {
  TVMFFIObject header;
  RetValue value;
};

void DeleteForeignObject(void* self, int flags) {
  auto* object = static_cast<ForeignObject*>(self);
  if ((flags & kTVMFFIObjectDeleterFlagBitMaskStrong) != 0) object->value = RetValue();
  if ((flags & kTVMFFIObjectDeleterFlagBitMaskWeak) != 0) delete object;
}

Any ForeignToTvm(ArgValue value) {
  static const int32_t type_index = [] {
    constexpr std::string_view kKey = "farcall.Object";
    const TVMFFIByteArray key = {kKey.data(), kKey.size()};
    return Ffi().TypeGetOrAllocIndex(&key, /*static_type_index=*/-1, /*type_depth=*/1,
                                     /*num_child_slots=*/0, /*child_slots_can_overflow=*/0,
                                     /*parent_type_index=*/kTVMFFIObject);
  }();
  auto* object = new ForeignObject{{kSoleOwner, type_index}, RetValue(value)};
  object->header.deleter = DeleteForeignObject;
  return Any::Adopt(object);
}

int CallFarcall(void* self, const TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
  return SafeCall([&] {
    std::vector<RetValue> values;
    values.reserve(count);
    for (const TVMFFIAny& argument : std::span(args, count)) values.push_back(FromTvm(argument));
    const PackedArgs packed(reinterpret_cast<FarcallValue*>(values.data()), values.size());
    *result = ToTvm(static_cast<PackedFunc*>(self)->CallPacked(packed)).Detach();
  });
}

Any FunctionToTvm(ArgValue function) {
  TVMFFIObjectHandle made = nullptr;
  Check(Ffi().FunctionCreate(
      new PackedFunc(function.As<PackedFunc>()), CallFarcall,
      [](void* self) { delete static_cast<PackedFunc*>(self); }, &made));
  return Any::Adopt(made);
}

// A Farcall map is a list of keys and values in turn, which is what "ffi.Map" takes.
Any ContainerToTvm(std::string_view maker, ArgValue container, int depth) {
  std::vector<Any> items;
  for (const RetValue& item : internal::Items(*container.ptr<FarcallList>())) {
    items.push_back(ToTvm(item, depth + 1));
  }
  static_assert(sizeof(Any) == sizeof(TVMFFIAny));
  return Call(Global(maker),
              std::span(reinterpret_cast<const TVMFFIAny*>(items.data()), items.size()));
}

Any BytesToTvm(std::string_view data) {
  const TVMFFIByteArray bytes = {data.data(), data.size()};
  Any made;
  Check(Ffi().BytesFromByteArray(&bytes, made.out()));
  return made;
}

// `value` holds no object.
TVMFFIAny PlainToTvm(ArgValue value) {
  // By FarcallTypeCode.
  constexpr TVMFFITypeIndex kTypes[] = {kTVMFFINone,  kTVMFFIBool,      kTVMFFIInt,
                                        kTVMFFIFloat, kTVMFFIOpaquePtr, kTVMFFIDataType,
                                        kTVMFFIDevice};
  if (static_cast<size_t>(value.type_code()) >= std::size(kTypes)) {
    throw Error(ErrorKind::kBadArgument, Cat("TVM has no type for ", value.TypeName()));
  }
  // TVM compares and hashes all eight bytes, so those that the value does not use must be zero.
  TVMFFIAny made = Integer(0, kTypes[value.type_code()]);
  if (value.type_code() == kFarcallDataType) {
    made.v_dtype = value.value().v_type;
  } else if (!value.is_null()) {
    made.v_int64 = value.value().v_int64;
  }
  return made;
}

}  // namespace

Any ToTvm(ArgValue value, int depth) {
  CheckDepth(depth);
  switch (value.type_code()) {
    case kFarcallString:
      return Any::String(value.As<std::string_view>());
    case kFarcallBytes:
      return BytesToTvm(value.As<std::string_view>());
    case kFarcallTensor:
      return TensorToTvm(value);
    case kFarcallList:
      return ContainerToTvm("ffi.Array", value, depth);
    case kFarcallMap:
      return ContainerToTvm("ffi.Map", value, depth);
    case kFarcallFunction:
      if (const Any* held = HeldFunction::In(value)) return Any::Copy(held->raw());
      return FunctionToTvm(value);
    case kFarcallModule:
      if (const Any* held = HeldModule::In(value)) return Any::Copy(held->raw());
      return ForeignToTvm(value);
    case kFarcallObject:
      if (const Any* held = HeldObject::In(value)) return Any::Copy(held->raw());
      return ForeignToTvm(value);
    default:
      return Any(PlainToTvm(value));
  }
}

RetValue FromTvm(const TVMFFIAny& value, int depth) {
  CheckDepth(depth);
  switch (value.type_index) {
    case kTVMFFINone:
      return {};
    case kTVMFFIInt:
      return value.v_int64;
    case kTVMFFIBool:
      return value.v_int64 != 0;
    case kTVMFFIFloat:
      return value.v_float64;
    case kTVMFFIOpaquePtr:
      return value.v_ptr;
    case kTVMFFIDataType:
      return value.v_dtype;
    case kTVMFFIDevice:
      return value.v_device;
    case kTVMFFISmallStr:
      return View(TVMFFISmallBytesGetContentByteArray(&value));
    case kTVMFFISmallBytes:
      return Bytes{View(TVMFFISmallBytesGetContentByteArray(&value))};
    case kTVMFFIStr:
      return View(*TVMFFIBytesGetByteArrayPtr(value.v_obj));
    case kTVMFFIBytes:
      return Bytes{View(*TVMFFIBytesGetByteArrayPtr(value.v_obj))};
    // The next four are borrowed, and occur only as the arguments of a callback.
    case kTVMFFIDLTensorPtr:
      return Tensor::Wrap(*static_cast<const DLTensor*>(value.v_ptr));
    case kTVMFFIRawStr:
    case kTVMFFIByteArrayPtr:
    case kTVMFFIObjectRValueRef:
      return FromTvm(Any::Copy(value).raw(), depth);
    case kTVMFFITensor:
      return TensorFromTvm(value);
    case kTVMFFIShape: {
      const TVMFFIShapeCell& shape = *TVMFFIShapeGetCellPtr(value.v_obj);
      return List::Tuple(std::vector<RetValue>(shape.data, shape.data + shape.size));
    }
    case kTVMFFIArray:
    case kTVMFFIList:
      return ListFromTvm(value, depth);
    case kTVMFFIMap:
    case kTVMFFIDict:
      return MapFromTvm(value, depth);
    case kTVMFFIFunction:
      return FunctionFromTvm(Any::Copy(value));
    case kTVMFFIModule:
      return ModuleFromTvm(Any::Copy(value), {});
    default:
      break;
  }
  if (value.type_index < kTVMFFIStaticObjectBegin) {
    throw Error(ErrorKind::kUnsupported,
                Cat("Farcall has no type for a TVM value of type index ", value.type_index));
  }
  if (value.v_obj->deleter == DeleteForeignObject) {
    return static_cast<const ForeignObject*>(value.v_ptr)->value;
  }
  return OpaqueFromTvm(Any::Copy(value));
}

ObjectRef OpaqueFromTvm(Any object) {
  // TVM keeps each type's key for ever, in a string that ends with a NUL.
  const char* type_key = Ffi().GetTypeInfo(object.raw().type_index)->type_key.data;
  return (new HeldObject(type_key, std::move(object)))->Adopt<ObjectRef>(kFarcallObject);
}

// Timed calls come through here. Tensors and scalars, which are all that kernels take, cost no
// allocation.
Any CallTvm(const Any& function, PackedArgs args) {
  thread_local TensorLender thread_lender;
  TensorLender& lender = thread_lender;
  const absl::Cleanup take_back = [&lender, before = lender.lent()] { lender.TakeBack(before); };
  absl::FixedArray<TVMFFIAny, kInlineArguments> views(args.size());
  std::vector<Any> owned;
  DLDevice place = kCpu;
  for (size_t i = 0; i < args.size(); ++i) {
    const ArgValue argument(args.data()[i]);
    if (argument.type_code() == kFarcallTensor) {
      views[i] = lender.Lend(argument);
      const DLDevice device = argument.ptr<FarcallTensor>()->tensor.device;
      if (device.device_type != kDLCPU) place = device;
    } else if (argument.type_code() < kFarcallString) {
      views[i] = PlainToTvm(argument);
    } else {
      views[i] = owned.emplace_back(ToTvm(argument)).raw();
    }
  }
  if (place.device_type != kDLCPU) {
    Check(Ffi().EnvSetStream(place.device_type, place.device_id, StreamOf(place), nullptr));
  }
  return Call(function, std::span<const TVMFFIAny>(views.data(), views.size()));
}

Module ModuleFromTvm(Any module, std::vector<std::string> likely_names) {
  auto* held = new HeldModule("farcall.Module", std::move(module));
  held->likely_names = std::move(likely_names);
  held->find = [](void* self, const char* name, FarcallValue* result) {
    return internal::Guard(result, [&] {
      Any function = FindIn(HeldModule::From(self)->object, name);
      if (!function.is_none()) return FunctionFromTvm(std::move(function));
      throw Error(ErrorKind::kNotFound, Cat("the module has no function '", name, "'"));
    });
  };
  held->list = [](void* self, FarcallValue* result) {
    return internal::Guard(result, [&] {
      const HeldModule& listed = *HeldModule::From(self);
      std::vector<std::string> names = listed.likely_names;
      std::erase_if(names, [&](const auto& name) { return FindIn(listed.object, name).is_none(); });
      return names;
    });
  };
  return held->Adopt<Module>(kFarcallModule);
}

}  // namespace farcall::server::tvm
