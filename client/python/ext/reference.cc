#include "client/python/ext/reference.h"

#include "common/python/bridge.h"

namespace farcall::python {
namespace {

// The class of bridge.py. It lasts as long as the process.
nb::handle ReferenceClass() {
  static nb::handle made;  // The GIL guards it. An initialiser's own lock could deadlock with that.
  if (made.is_valid()) return made;
  const nb::module_ builtins = nb::module_::import_("builtins");
  const nb::dict scope;
  scope["__name__"] = "farcall._bridge";
  builtins.attr("exec")(builtins.attr("compile")(bridge::Source(), "<farcall>", "exec"), scope);
  return made = nb::object(scope["Reference"]).release();
}

std::string CopyOf(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace

PackedFunc ReferenceOf(nb::handle callable, Converter& converter) {
  const nb::handle reference = converter.Keep(ReferenceClass()(callable));
  const auto call = [reference](const std::string& request) {
    const nb::gil_scoped_acquire gil;
    try {
      return CopyOf(nb::bytes(reference.attr("call")(nb::bytes(request.data(), request.size()))));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_KeyboardInterrupt)) throw Error(ErrorKind::kRaised, error.what());
      // The main thread raises it again, once the benchmark has ended.
      PyErr_SetInterrupt();
      throw Error(ErrorKind::kCancelled, "it was interrupted");
    }
  };
  return bridge::ReferenceFunction(CopyOf(nb::bytes(reference.attr("describe")())), call);
}

}  // namespace farcall::python
