// TVM's view of Farcall's tensors, and Farcall's of TVM's.
#include "server/loaders/tvm/plugin/tensors.h"

#include <cstddef>
#include <mutex>
#include <unordered_map>

namespace farcall::server::tvm {
namespace {

static_assert(offsetof(TensorObject, tensor) == sizeof(TVMFFIObject));

void DeleteTensorObject(void* self, int flags) {
  auto* object = static_cast<TensorObject*>(self);
  if ((flags & kTVMFFIObjectDeleterFlagBitMaskStrong) != 0) FarcallRelease(&object->source);
  if ((flags & kTVMFFIObjectDeleterFlagBitMaskWeak) != 0) delete object;
}

// Points `object` at `source`, which it borrows.
TVMFFIAny Fill(TensorObject& object, ArgValue source) {
  object.header.combined_ref_count = kSoleOwner;
  object.header.type_index = kTVMFFITensor;
  object.header.deleter = DeleteTensorObject;
  object.source = source.raw();
  DLTensor& tensor = object.tensor = source.ptr<FarcallTensor>()->tensor;
  if (tensor.device.device_type == kDLCPU) {  // Generated code insists on no offset.
    tensor.data = static_cast<char*>(tensor.data) + std::exchange(tensor.byte_offset, 0);
  }
  if (tensor.strides == nullptr) {
    object.strides.resize(tensor.ndim);
    int64_t step = 1;
    for (int i = tensor.ndim - 1; i >= 0; step *= tensor.shape[i--]) object.strides[i] = step;
    tensor.strides = object.strides.data();
  }
  TVMFFIAny view{};
  view.type_index = kTVMFFITensor;
  view.v_obj = &object.header;
  return view;
}

// A tensor that TVM asked Farcall to allocate. TVM wraps it in an object of its own, which keeps
// the pointer to `shape`: that is how the tensor is known when it is returned.
class Allocation {
 public:
  explicit Allocation(Tensor tensor) : tensor_(std::move(tensor)), shape_(tensor_.shape()) {
    shape_.push_back(0);  // So that a scalar's shape has an address too.
    managed_.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    managed_.manager_ctx = this;
    managed_.deleter = [](DLManagedTensorVersioned* self) {
      delete static_cast<Allocation*>(self->manager_ctx);
    };
    managed_.dl_tensor = tensor_.dl();
    managed_.dl_tensor.shape = shape_.data();
    const std::lock_guard lock(Live().mutex);
    Live().by_shape.emplace(shape_.data(), this);
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() {
    const std::lock_guard lock(Live().mutex);
    Live().by_shape.erase(shape_.data());
  }

  DLManagedTensorVersioned* managed() { return &managed_; }

  // Empty unless `view` is the whole of an allocation.
  static Tensor Find(const DLTensor& view) {
    const std::lock_guard lock(Live().mutex);
    const auto found = Live().by_shape.find(view.shape);
    if (found == Live().by_shape.end()) return {};
    const DLTensor& whole = found->second->managed_.dl_tensor;
    const bool same = view.data == whole.data && view.byte_offset == whole.byte_offset &&
                      view.ndim == whole.ndim && internal::Same(view.dtype, whole.dtype) &&
                      internal::Strides(view) == internal::Strides(whole);
    return same ? found->second->tensor_ : Tensor();
  }

 private:
  struct Table {
    std::mutex mutex;
    std::unordered_map<const int64_t*, const Allocation*> by_shape;
  };

  static Table& Live() {
    static auto* const table = new Table;  // Tensors may be released while the process exits.
    return *table;
  }

  Tensor tensor_;
  Shape shape_;
  DLManagedTensorVersioned managed_{};
};

int Allocate(DLTensor* like, DLManagedTensorVersioned** out, void* /*context*/,
             void (* /*set_error*/)(void*, const char*, const char*)) {
  return SafeCall([&] {
    const Shape shape(like->shape, like->shape + like->ndim);
    *out = (new Allocation(Tensor::Empty(shape, like->dtype, like->device)))->managed();
  });
}

}  // namespace

TVMFFIAny TensorLender::Lend(ArgValue tensor) {
  if (lent_ == objects_.size()) objects_.emplace_back();
  std::unique_ptr<TensorObject>& object = objects_[lent_];
  if (object == nullptr) object = std::make_unique<TensorObject>();
  const TVMFFIAny view = Fill(*object, tensor);
  ++lent_;
  return view;
}

void TensorLender::TakeBack(size_t keep) {
  while (lent_ > keep) {
    std::unique_ptr<TensorObject>& object = objects_[--lent_];
    if (__atomic_load_n(&object->header.combined_ref_count, __ATOMIC_ACQUIRE) == kSoleOwner) {
      continue;
    }
    // The lender's own reference has kept the deleter from running until the source is owned.
    FarcallRetain(object->source);
    Ffi().ObjectDecRef(object.release());
  }
}

Any TensorToTvm(ArgValue tensor) {
  auto object = std::make_unique<TensorObject>();
  const TVMFFIAny view = Fill(*object, tensor);
  FarcallRetain(object.release()->source);
  return Any(view);
}

Tensor TensorFromTvm(const TVMFFIAny& object) {
  if (object.v_obj->deleter == DeleteTensorObject) {
    return ArgValue(static_cast<TensorObject*>(object.v_ptr)->source).As<Tensor>();
  }
  const DLTensor& view = *TVMFFITensorGetDLTensorPtr(object.v_obj);
  if (Tensor allocated = Allocation::Find(view); allocated.defined()) return allocated;
  return Tensor::Wrap(view, std::make_shared<Any>(Any::Copy(object)));
}

void InstallTensorAllocator() {
  Check(Ffi().EnvSetDLPackManagedTensorAllocator(Allocate, /*write_to_global_context=*/1, nullptr));
}

}  // namespace farcall::server::tvm
