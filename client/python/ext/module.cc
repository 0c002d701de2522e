// The extension module farcall._core: its entry point, its errors, and the values on the device.
#include <memory>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "client/python/ext/bindings.h"
#include "client/python/ext/convert.h"
#include "client/python/ext/steps.h"
#include "common/value/status.h"

namespace farcall::python {
namespace {

using nb::literals::operator""_a;

void TranslateError(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message can quote a kernel's output, and must be printable whatever that was.
    const std::string_view text = error.what();
    const nb::object message =
        nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
    const nb::object type = package.errors[Text(NameOf(error.kind()))];
    PyErr_SetObject(type.ptr(), message.ptr());
  }
}

void Register(nb::object tensor, nb::object function, nb::object module, nb::object future,
              nb::object object, nb::object dtype, nb::object device, nb::object errors,
              nb::object simplify, nb::object array) {
  package = {tensor.release(),   function.release(), module.release(), future.release(),
             object.release(),   dtype.release(),    device.release(), errors.release(),
             simplify.release(), array.release()};
}

nb::object Call(const Callable& self, const nb::args& args) {
  const auto function = self.Get().As<PackedFunc>();
  CallArguments arguments(self, args);
  return ToPython(*self.client, self.client->Use([&](Session&) {
    return function.CallPacked(arguments.packed());
  }));
}

nb::object Submit(const Callable& self, const nb::args& args) {
  const auto function = self.Get().As<PackedFunc>();
  CallArguments arguments(self, args);
  const Future future = self.client->Use(
      [&](Session& session) { return session.SubmitPacked(function, arguments.packed()); });
  return ToPython(*self.client, future, self.label);
}

nb::object Result(const RemoteValue& self) {
  const auto future = self.Get().As<Future>();
  return ToPython(*self.client, self.client->Use([&](Session&) { return future.Result(); }));
}

nb::str Signature(const RemoteValue& self) {
  const auto function = self.Get().As<PackedFunc>();
  return Text(self.client->Use([&](Session& session) { return session.SignatureOf(function); }));
}

nb::object FindFunction(const RemoteValue& self, const std::string& name,
                        const std::string& signature, std::optional<int64_t> timeout_ns,
                        const nb::list& outputs, bool quantize, bool dequantize, int threads,
                        const std::vector<std::string>& grid, const std::vector<std::string>& block,
                        const nb::dict& preparation) {
  const auto module = self.Get().As<Module>();
  FunctionOptions options = {.signature = signature,
                             .model = {{}, quantize, dequantize, threads},
                             .grid = grid,
                             .block = block};
  for (const nb::handle output : outputs) {
    const auto bytes = nb::cast<nb::bytes>(output);
    options.model.outputs.emplace_back(bytes.c_str(), bytes.size());
  }
  Converter converter;
  ReadPreparation(preparation, converter, options);
  if (timeout_ns) options.timeout = std::chrono::nanoseconds(*timeout_ns);
  const PackedFunc function =
      self.client->Use([&](Session& session) { return session.Function(module, name, options); });
  return ToPython(*self.client, function, name);
}

nb::list ListFunctions(const RemoteValue& self) {
  const auto module = self.Get().As<Module>();
  nb::list functions;
  for (const FunctionInfo& function :
       self.client->Use([&](Session& session) { return session.Functions(module); })) {
    functions.append(nb::make_tuple(Text(function.name), Text(function.signature)));
  }
  return functions;
}

Tensor Download(const RemoteValue& self) {
  const RetValue remote = self.Get();
  return self.client->Use([&](Session& session) { return session.Download(remote); });
}

nb::object DownloadArray(const RemoteValue& self) { return ToPython(*self.client, Download(self)); }

nb::ndarray<nb::array_api> DownloadDlpack(const RemoteValue& self) {
  const Tensor local = Download(self);
  const std::vector<size_t> shape(local.dl().shape, local.dl().shape + local.ndim());
  const auto [code, bits, lanes] = local.dtype();
  return {local.data(), shape.size(), shape.data(), OwnerOf(local), nullptr, {code, bits, lanes}};
}

template <bool kUpload>
void Copy(const RemoteValue& self, nb::handle other) {
  Converter converter;
  const RetValue local = converter.LocalTensor(other);
  const RetValue remote = self.Get();
  self.client->Use(
      [&](Session& session) { session.Copy(kUpload ? local : remote, kUpload ? remote : local); });
}

// "<farcall.Tensor float32[2, 3] on cpu>". It never waits.
nb::str Describe(nb::handle_t<RemoteValue> self) {
  const RemoteValue& handle = nb::cast<const RemoteValue&>(self);
  std::string detail = handle.label;
  if (handle.value.is_null()) {
    detail = "(moved)";
  } else if (handle.value.IsObjectRef<Tensor>()) {
    const auto tensor = handle.value.As<Tensor>();
    detail = Cat(ToString(tensor.dtype()), nb::repr(nb::list(ToPython(tensor.shape()))).c_str(),
                 " on ", ToString(tensor.device()));
  } else if (self.type().is(package.object)) {
    detail = handle.value.TypeName();
  }
  const nb::str type(self.type().attr("__name__"));
  return Text(Cat("<farcall.", type.c_str(), detail.empty() ? "" : " ", detail, ">"));
}

// Lets the collector see a cycle such as session, progress callback, tensor, session.
int Traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<RemoteValue>(self)->session.ptr());
  return 0;
}

void BindValues(nb::module_& module) {
  static const PyType_Slot kSlots[] = {{Py_tp_traverse, reinterpret_cast<void*>(&Traverse)}, {}};
  const auto tensor = [](const RemoteValue& self) { return self.Get().As<Tensor>(); };

  nb::class_<RemoteValue>(module, "Handle", nb::type_slots(kSlots))
      .def_ro("session", &RemoteValue::session, "The session that the value belongs to.")
      .def("__repr__", &Describe)
      .def("__reduce__",
           [](const RemoteValue&) {
             throw nb::type_error("a value on the device cannot be pickled or copied");
           })
      .def_prop_ro(
          "_type_key",
          [](const RemoteValue& self) { return Text(self.Get().As<ObjectRef>().type_key()); })
      .def_prop_ro("_shape",
                   [=](const RemoteValue& self) { return ToPython(tensor(self).shape()); })
      .def_prop_ro("_dtype",
                   [=](const RemoteValue& self) { return ToPython(tensor(self).dtype()); })
      .def_prop_ro("_device",
                   [=](const RemoteValue& self) { return ToPython(tensor(self).device()); })
      .def("_download", &DownloadArray)
      .def("_export", &DownloadDlpack)
      .def("_copy_to", &Copy<false>)
      .def("_copy_from", &Copy<true>, "local"_a.none())
      .def("_result", &Result)
      .def("_signature", &Signature)
      .def("_function", &FindFunction, "name"_a, "signature"_a, "timeout_ns"_a.none(), "outputs"_a,
           "quantize"_a, "dequantize"_a, "threads"_a, "grid"_a, "block"_a, "preparation"_a)
      .def("_functions", &ListFunctions);

  nb::class_<Callable, RemoteValue>(module, "Callable", nb::type_slots(kSlots))
      .def("__call__", &Call,
           "Calls the function and waits. A local tensor among the arguments is uploaded.")
      .def("submit", &Submit,
           "Calls the function without waiting. Local tensors may be changed once this returns.");

  nb::class_<Moved>(module, "Moved").def(nb::init<nb::object>());
  nb::class_<View>(module, "View")
      .def(nb::init<nb::handle, std::optional<std::string>>(), "source"_a, "dtype"_a = nb::none());
}

void Bind(nb::module_& module) {
  // A value that is alive at exit is the user's to keep, and no fault of the binding.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(&TranslateError);

  module.attr("version") = FARCALL_VERSION;
  module.def("register", &Register, nb::kw_only(), "tensor"_a, "function"_a, "module"_a, "future"_a,
             "object"_a, "dtype"_a, "device"_a, "errors"_a, "simplify"_a, "array"_a);
  module.def("parse_dtype", [](const std::string& name) {
    const DLDataType dtype = DataTypeNamed(name);
    return nb::make_tuple(ToString(dtype), dtype.bits, dtype.lanes);
  });
  module.def("parse_device", [](const std::string& name) { return ToString(DeviceNamed(name)); });
  BindValues(module);
  BindSession(module);
  BindBench(module);
  BindProgram(module);
  BindResults(module);
  BindWorkload(module);
  BindPool(module);
  BindProfile(module);
  BindTune(module);
}

}  // namespace
}  // namespace farcall::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter.
NB_MODULE(_core, module) { farcall::python::Bind(module); }
