// Conversion of values. The common types are handled here, and the rest by `package.simplify`.
#include "client/python/ext/convert.h"

#include <map>
#include <utility>

#include "common/wire/limits.h"

namespace farcall::python {
namespace {

// The wire's limits, where a value takes two bytes at least. Checking them here too stops a list
// that holds itself, and a small one that repeats a shared one.
constexpr int kMaxDepth = wire::kMaxValueDepth;
constexpr size_t kMaxValues = wire::kMaxValueSize / 2;

[[noreturn]] void Refuse(const std::string& why) { throw Error(ErrorKind::kBadArgument, why); }

nb::object Checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

bool IsInstance(nb::handle value, nb::handle type) {
  return PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

std::string Utf8(nb::handle text) {
  const nb::bytes bytes(Checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

RetValue Integer(nb::handle value) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow == 0) return number;
  uint64_t large = 0;
  if (!nb::try_cast(value, large)) Refuse("an int is out of range for i64 and u64");
  return large;
}

Tensor Borrow(const nb::ndarray<nb::ro>& memory, std::optional<DLDataType> as = std::nullopt) {
  // Memory that a GPU's driver has pinned is the host's all the same.
  const int place = memory.device_type();
  if (place != kDLCPU && place != kDLCUDAHost && place != kDLROCMHost) {
    Refuse("the tensor is on " +
           ToString(DLDevice{static_cast<DLDeviceType>(place), memory.device_id()}) +
           " of this machine; copy it to the CPU first");
  }
  DLTensor view = {.data = const_cast<void*>(memory.data()),
                   .device = kCpu,
                   .ndim = static_cast<int>(memory.ndim()),
                   .dtype = {memory.dtype().code, memory.dtype().bits, memory.dtype().lanes},
                   .shape = const_cast<int64_t*>(memory.shape_ptr()),
                   .strides = const_cast<int64_t*>(memory.stride_ptr())};
  if (as) view.dtype = *as;
  if (as && as->lanes > 1) {
    --view.ndim;
    view.strides = nullptr;
  }
  return Tensor::Wrap(view);
}

// An instance of a Python subclass of T, made without running Python code.
template <typename T>
nb::object Instantiate(nb::handle type, RemoteValue handle) {
  nb::object instance = nb::inst_alloc(type);
  new (nb::inst_ptr<T>(instance)) T{std::move(handle)};
  nb::inst_mark_ready(instance);
  return instance;
}

// The name is right already, so the class's own constructor, which checks it, is passed by.
nb::object Named(nb::handle type, std::string_view name) {
  return Checked(PyUnicode_Type.tp_new(reinterpret_cast<PyTypeObject*>(type.ptr()),
                                       nb::make_tuple(Text(name)).ptr(), nullptr));
}

// The data goes as bytes, because NumPy takes no bfloat16, float8 or vector through DLPack.
nb::object ArrayOf(const Tensor& local) {
  const nb::ndarray<nb::numpy, uint8_t> bytes(local.data(), {local.byte_size()}, OwnerOf(local));
  return package.array(bytes, ToPython(local.dtype()), ToPython(local.shape()));
}

nb::object ListToPython(Client& client, const List& list) {
  nb::list items;
  for (const RetValue& item : list) items.append(ToPython(client, item));
  if (list.is_tuple()) return nb::tuple(items);
  return items;
}

nb::object MapToPython(Client& client, const Map& map) {
  nb::dict entries;
  for (size_t i = 0; i < map.size(); ++i)
    entries[Text(map.key(i))] = ToPython(client, map.value(i));
  return entries;
}

}  // namespace

RetValue RemoteValue::Get() const {
  if (value.is_null()) Refuse("the value was given up with farcall.move, and cannot be used again");
  return value;
}

View::View(nb::handle source, const std::optional<std::string>& dtype) {
  if (!nb::try_cast(source, memory, /*convert=*/false)) Refuse("the tensor is not valid DLPack");
  tensor = Borrow(memory, dtype ? std::optional(DataTypeNamed(*dtype)) : std::nullopt);
}

Tensor Converter::LocalTensor(nb::handle value) {
  const RetValue converted = Convert(value);
  if (!converted.IsObjectRef<Tensor>() || converted.As<Tensor>().is_remote()) {
    Refuse(std::string("expected a NumPy array or a local DLPack tensor, not a ") +
           nb::inst_name(value).c_str());
  }
  return converted.As<Tensor>();
}

RetValue Converter::Convert(nb::handle value, int depth) {
  if (++count_ > kMaxValues) Refuse("it holds too many values; pass a tensor instead");
  PyObject* raw = value.ptr();
  if (value.is_none()) return {};
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_Check(raw)) return Integer(value);
  if (PyFloat_Check(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyComplex_Check(raw))
    return Complex{PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw)};
  if (PyUnicode_Check(raw)) {
    if (IsInstance(value, package.dtype)) return DataTypeNamed(Utf8(value));
    if (IsInstance(value, package.device)) return DeviceNamed(Utf8(value));
    return Utf8(value);
  }
  if (PyBytes_Check(raw)) {
    return Bytes{{PyBytes_AS_STRING(raw), static_cast<size_t>(PyBytes_GET_SIZE(raw))}};
  }
  if (PyList_Check(raw) || PyTuple_Check(raw) || PyDict_Check(raw)) {
    return ConvertContainer(value, depth + 1);
  }
  if (nb::isinstance<RemoteValue>(value)) return nb::cast<const RemoteValue&>(value).Get();
  return ConvertOther(value, depth);
}

RetValue Converter::ConvertContainer(nb::handle value, int depth) {
  if (depth > kMaxDepth) {
    Refuse("lists and dicts nest at most " + std::to_string(kMaxDepth) + " deep");
  }
  // Each loop is over a snapshot, because converting an item can run Python code.
  if (PyDict_Check(value.ptr())) {
    std::map<std::string, RetValue> entries;
    for (const auto [key, item] : nb::borrow<nb::dict>(Checked(PyDict_Copy(value.ptr())))) {
      if (!PyUnicode_Check(key.ptr())) {
        Refuse(std::string("a dict's keys must be str, not ") + nb::inst_name(key).c_str());
      }
      entries.emplace(Utf8(key), Convert(item, depth));
    }
    return Map::Of(std::move(entries));
  }
  std::vector<RetValue> items;
  for (const nb::handle item : nb::tuple(value)) items.push_back(Convert(item, depth));
  return PyTuple_Check(value.ptr()) ? List::Tuple(std::move(items)) : List::Of(std::move(items));
}

RetValue Converter::ConvertOther(nb::handle value, int depth) {
  if (nb::isinstance<View>(value)) {
    const View& view = nb::cast<const View&>(value);
    borrowed_.push_back(view.memory);
    return view.tensor;
  }
  if (nb::isinstance<Moved>(value)) {
    Refuse("farcall.move marks a whole argument of a call, and cannot be inside a list or dict");
  }
  nb::ndarray<nb::ro> memory;
  if (std::string_view(Py_TYPE(value.ptr())->tp_name) == "numpy.ndarray" &&
      nb::try_cast(value, memory, /*convert=*/false)) {
    return Borrow(borrowed_.emplace_back(std::move(memory)));
  }
  try {
    return Convert(package.simplify(value), depth);
  } catch (const nb::python_error& error) {
    // As an Error, it gains the name of the function and the number of the argument.
    if (!error.matches(nb::object(package.errors["bad_argument"]))) throw;
    Refuse(Utf8(nb::str(error.value())));
  }
}

CallArguments::CallArguments(const RemoteValue& function, const nb::tuple& arguments,
                             bool may_move) {
  std::vector<std::pair<size_t, RemoteValue*>> moves;
  values_.reserve(arguments.size());
  for (nb::handle argument : arguments) {
    try {
      if (argument.type().is(nb::type<Moved>())) {
        if (!may_move) Refuse("a benchmark calls many times, so nothing can be moved into it");
        argument = nb::cast<const Moved&>(argument).handle;
        RemoteValue& moved = nb::cast<RemoteValue&>(argument);
        if (moved.client != function.client) Refuse("the value belongs to another session");
        moves.emplace_back(values_.size(), &moved);
      }
      values_.push_back(converter_.Convert(argument));
    } catch (const Error& error) {
      throw Error(error.kind(), (function.label.empty() ? "" : function.label + ": ") +
                                    "argument " + std::to_string(values_.size()) + ": " +
                                    error.what());
    }
  }
  for (const auto& [index, handle] : moves) {
    handle->value = {};
    packed().data()[index].flags = kFarcallMoved;
  }
}

nb::object ToPython(Client& client, const RetValue& value, std::string label) {
  const auto handle = [&] {
    return RemoteValue{value, &client, nb::borrow(client.self()), std::move(label)};
  };
  switch (value.type_code()) {
    case kFarcallNull:
      return nb::none();
    case kFarcallBool:
      return nb::bool_(value.value().v_int64 != 0);
    case kFarcallInt:
      return nb::int_(value.value().v_int64);
    case kFarcallLargeInt:
      return nb::int_(value.As<uint64_t>());
    case kFarcallComplex:
      return Checked(
          PyComplex_FromDoubles(value.As<Complex>().real, value.As<Complex>().imaginary));
    case kFarcallFloat:
      return nb::float_(value.value().v_float64);
    case kFarcallDataType:
      return ToPython(value.value().v_type);
    case kFarcallDevice:
      return ToPython(value.value().v_device);
    case kFarcallString:
      return Text(value.As<std::string_view>());
    case kFarcallBytes:
      return nb::bytes(value.ptr<FarcallBytes>()->data, value.ptr<FarcallBytes>()->size);
    case kFarcallList:
      return ListToPython(client, value.As<List>());
    case kFarcallMap:
      return MapToPython(client, value.As<Map>());
    case kFarcallTensor:
      if (!value.As<Tensor>().is_remote()) return ArrayOf(value.As<Tensor>());
      return Instantiate<RemoteValue>(package.tensor, handle());
    case kFarcallFunction:
      return Instantiate<Callable>(package.function, handle());
    case kFarcallModule:
      return Instantiate<RemoteValue>(package.module, handle());
    case kFarcallObject:
      return Instantiate<RemoteValue>(value.IsObjectRef<Future>() ? package.future : package.object,
                                      handle());
    case kFarcallPointer:  // A remote one comes as an object.
      break;
  }
  throw Error(ErrorKind::kInternal, "Python cannot hold a result that is " + value.TypeName());
}

nb::object ToPython(DLDataType dtype) { return Named(package.dtype, ToString(dtype)); }

nb::object ToPython(DLDevice device) { return Named(package.device, ToString(device)); }

nb::tuple ToPython(const Shape& shape) {
  nb::list sizes;
  for (const int64_t size : shape) sizes.append(size);
  return nb::tuple(sizes);
}

nb::capsule OwnerOf(const Tensor& tensor) {
  return {new Tensor(tensor), [](void* owned) noexcept { delete static_cast<Tensor*>(owned); }};
}

nb::str Text(std::string_view bytes) {
  return nb::borrow<nb::str>(
      Checked(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape")));
}

DLDataType DataTypeNamed(const std::string& name) {
  if (const std::optional<DLDataType> dtype = ParseDataType(name)) return *dtype;
  Refuse("'" + name + "' is not a dtype that Farcall has, such as float32, bfloat16 or int8x4");
}

DLDevice DeviceNamed(const std::string& name) {
  if (const std::optional<DLDevice> device = ParseDevice(name)) return *device;
  Refuse("'" + name + "' is not a device; write cpu, cuda:0 or opencl:0");
}

}  // namespace farcall::python
