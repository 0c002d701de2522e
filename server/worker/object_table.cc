#include "server/worker/object_table.h"

#include "common/value/pointer.h"
#include "server/devices/registry.h"

namespace farcall::server {

Arguments::~Arguments() {
  for (FarcallValue& slot : slots_) FarcallRelease(&slot);
}

absl::StatusOr<ObjectTable::Entry*> ObjectTable::Find(uint64_t id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return Failure(ErrorKind::kInternal, "the worker lacks object ", id);
  return &found->second;
}

absl::StatusOr<RetValue> ObjectTable::ReadObject(const v1::Value& value) {
  const v1::Ref& ref = value.has_object() ? value.object().ref() : value.ref();
  if (value.has_object() && !entries_.contains(ref.handle())) {
    FARCALL_ASSIGN_OR_RETURN(const wire::Layout layout, wire::Decode(value.object().tensor()));
    entries_[ref.handle()].value = tensors_.Borrow(ref.handle(), layout);
  }
  FARCALL_ASSIGN_OR_RETURN(const Entry* entry, Find(ref.handle()));
  RetValue object = entry->value;
  if (ref.move()) Release(ref.handle());
  if (value.has_object()) FARCALL_RETURN_IF_ERROR(tensors_.Watch(object.As<Tensor>()));
  return object;
}

absl::StatusOr<Arguments> ObjectTable::Decode(const wire::Values& values, std::string_view data) {
  const auto read = [this](const v1::Value& value) { return ReadObject(value); };
  wire::ValueDecoder decoder(data, read);
  Arguments arguments;
  arguments.slots_.reserve(values.size());
  for (const v1::Value& value : values) {
    FARCALL_ASSIGN_OR_RETURN(RetValue argument, decoder.Decode(value));
    FarcallValue& slot = arguments.slots_.emplace_back(internal::Detach(std::move(argument)));
    if (value.ref().move() || value.object().ref().move()) slot.flags = kFarcallMoved;
  }
  return arguments;
}

absl::StatusOr<ObjectTable::Entry> ObjectTable::Describe(ArgValue value, v1::Object* out) {
  if (value.type_code() == kFarcallTensor) {
    auto tensor = value.As<Tensor>();
    if (IsOnHost(tensor)) {
      FARCALL_ASSIGN_OR_RETURN(tensor, tensors_.Share(tensor));
      out->mutable_ref()->set_handle(tensors_.OffsetOf(tensor));
    } else {
      FARCALL_RETURN_IF_ERROR(FindAccelerator(tensor.device()).status());
      if (!tensor.is_contiguous()) return BadArgument("a tensor on an accelerator has gaps");
      out->mutable_ref()->set_handle(placed_.try_emplace(tensor.get(), NextId()).first->second);
    }
    out->set_kind(v1::Object::TENSOR);
    wire::Encode(tensor.dl(), out->mutable_tensor());
    return Entry{std::move(tensor)};
  }
  Entry entry = {RetValue(value)};
  out->mutable_ref()->set_handle(NextId());
  if (value.type_code() == kFarcallFunction) {
    FARCALL_ASSIGN_OR_RETURN(entry.callable, CallableOf(value.As<PackedFunc>()));
    out->set_kind(v1::Object::FUNCTION);
    out->set_signature(entry.callable->signature());
  } else if (value.type_code() == kFarcallModule) {
    entry.module = SessionModule::Of(value.As<Module>());
    out->set_kind(v1::Object::MODULE);
  } else {
    out->set_kind(v1::Object::OPAQUE);
    out->set_type_key(value.type_code() == kFarcallPointer ? kPointerTypeKey
                                                           : value.value().v_object->type_key);
  }
  return entry;
}

absl::Status ObjectTable::Encode(ArgValue value, v1::Value* out, std::string& data) {
  std::vector<std::pair<uint64_t, Entry>> held;
  const auto write = [&](ArgValue object, v1::Value* encoded) {
    FARCALL_ASSIGN_OR_RETURN(Entry entry, Describe(object, encoded->mutable_object()));
    held.emplace_back(encoded->object().ref().handle(), std::move(entry));
    return absl::OkStatus();
  };
  FARCALL_RETURN_IF_ERROR(wire::ValueEncoder(data, write).Encode(value, out));
  for (auto& [id, entry] : held) entries_[id] = std::move(entry);
  return absl::OkStatus();
}

void ObjectTable::EncodeModule(const std::shared_ptr<const SessionModule>& module, v1::Value* out) {
  v1::Object* object = out->mutable_object();
  object->set_kind(v1::Object::MODULE);
  object->mutable_ref()->set_handle(NextId());
  entries_[object->ref().handle()] = {.value = module->AsValue(), .module = module};
}

void ObjectTable::EncodeFunction(const std::shared_ptr<const Callable>& callable,
                                 const std::string& name, v1::Value* out) {
  v1::Object* object = out->mutable_object();
  object->set_kind(v1::Object::FUNCTION);
  object->set_signature(callable->signature());
  object->mutable_ref()->set_handle(NextId());
  entries_[object->ref().handle()] = {AsPackedFunc(callable), callable, name};
}

void ObjectTable::Release(uint64_t id) {
  const auto entry = entries_.extract(id);
  if (entry && entry.mapped().value.IsObjectRef<Tensor>()) {
    placed_.erase(entry.mapped().value.value().v_object);
  }
}

absl::StatusOr<std::shared_ptr<const SessionModule>> ObjectTable::FindModule(uint64_t id) {
  FARCALL_ASSIGN_OR_RETURN(const Entry* entry, Find(id));
  if (entry->module == nullptr) return BadArgument(entry->value.TypeName(), " is not a module");
  return entry->module;
}

absl::StatusOr<std::shared_ptr<const Callable>> ObjectTable::FindCallable(uint64_t id) {
  FARCALL_ASSIGN_OR_RETURN(const Entry* entry, Find(id));
  if (entry->callable == nullptr) return BadArgument(entry->value.TypeName(), " cannot be called");
  return entry->callable;
}

std::string ObjectTable::FunctionName(uint64_t id) {
  const absl::StatusOr<Entry*> entry = Find(id);
  return entry.ok() && !(*entry)->name.empty() ? (*entry)->name : "closure";
}

}  // namespace farcall::server
