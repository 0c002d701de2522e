#include "server/loaders/python/interpreter.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/posix/process.h"
#include "common/python/bridge.h"
#include "server/plugin/runtime_library.h"

namespace farcall::server::python {
namespace {

constexpr const char* kHowToChoose = "start farcall-server with --python PATH";
constexpr int kFileInput = 257;  // Py_file_input
constexpr int kNoArguments = 4;  // METH_NOARGS
constexpr const char* kDlPackCapsule = "dltensor";
constexpr const char* kTensorCapsule = "farcall.Tensor";

// Prints where its own shared library may be, a line each. A moved installation has a stale LIBDIR.
constexpr const char* kFindLibrary = R"(
import sys, sysconfig
if sys.version_info < (3, 8): sys.exit("it is older than 3.8")
name = "libpython%s.so.1.0" % sysconfig.get_config_var("LDVERSION")
print(sys.base_prefix + "/lib/" + name, "%s/%s" % (sysconfig.get_config_var("LIBDIR"), name), name, sep="\n")
)";

struct MethodDefinition {
  const char* name;
  void* (*function)(void* self, void* argument);
  int flags;
  const char* documentation;
};

// What is called of the stable ABI. Each `void*` is a PyObject*.
#define FARCALL_PYTHON_FUNCTIONS(X)                                   \
  X(Py_CompileString, void*, const char*, const char*, int)           \
  X(Py_DecRef, void, void*)                                           \
  X(Py_DecodeLocale, wchar_t*, const char*, size_t*)                  \
  X(Py_IncRef, void, void*)                                           \
  X(Py_InitializeEx, void, int)                                       \
  X(Py_SetProgramName, void, const wchar_t*)                          \
  X(PyBytes_AsStringAndSize, int, void*, char**, ssize_t*)            \
  X(PyBytes_FromStringAndSize, void*, const char*, ssize_t)           \
  X(PyCFunction_NewEx, void*, MethodDefinition*, void*, void*)        \
  X(PyCapsule_GetPointer, void*, void*, const char*)                  \
  X(PyCapsule_IsValid, int, void*, const char*)                       \
  X(PyCapsule_New, void*, void*, const char*, void (*)(void*))        \
  X(PyErr_Fetch, void, void**, void**, void**)                        \
  X(PyErr_NormalizeException, void, void**, void**, void**)           \
  X(PyErr_Print, void, void)                                          \
  X(PyEval_SaveThread, void*, void)                                   \
  X(PyException_SetTraceback, int, void*, void*)                      \
  X(PyGILState_Ensure, int, void)                                     \
  X(PyGILState_Release, void, int)                                    \
  X(PyImport_ExecCodeModule, void*, const char*, void*)               \
  X(PyObject_CallMethod, void*, void*, const char*, const char*, ...) \
  X(PyObject_CallObject, void*, void*, void*)                         \
  X(PyObject_GetAttrString, void*, void*, const char*)                \
  X(PyTuple_New, void*, ssize_t)                                      \
  X(PyTuple_SetItem, int, void*, ssize_t, void*)

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define FARCALL_PYTHON_MEMBER(name, Result, ...) Result (*name)(__VA_ARGS__) = nullptr;
  FARCALL_PYTHON_FUNCTIONS(FARCALL_PYTHON_MEMBER)
#undef FARCALL_PYTHON_MEMBER
};

Api api;
void* bridge_module = nullptr;

class Gil {
 public:
  Gil() : state_(api.PyGILState_Ensure()) {}
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;
  ~Gil() { api.PyGILState_Release(state_); }

 private:
  const int state_;
};

// It needs the GIL.
[[noreturn]] void ThrowRaised() {
  void* type = nullptr;
  void* error = nullptr;
  void* traceback = nullptr;
  api.PyErr_Fetch(&type, &error, &traceback);
  api.PyErr_NormalizeException(&type, &error, &traceback);
  const Object owners[] = {Object(type), Object(error), Object(traceback)};
  if (traceback != nullptr) api.PyException_SetTraceback(error, traceback);
  void* explained = api.PyObject_CallMethod(bridge_module, "explain_raised", "(O)", error);
  if (explained == nullptr) {
    api.PyErr_Print();
    throw Error(ErrorKind::kRaised, "Python raised an exception that it cannot describe");
  }
  bridge::ThrowExplained(Object(explained).Decoded());
}

void* Checked(void* result) {
  if (result == nullptr) ThrowRaised();
  return result;
}

// A consumer renames the capsule when it takes the tensor over.
void* ExportTensor(void* owner, void* /*unused*/) {
  const auto& tensor = *static_cast<Tensor*>(api.PyCapsule_GetPointer(owner, kTensorCapsule));
  auto* managed = new DLManagedTensor{tensor.dl(), new Tensor(tensor), [](DLManagedTensor* self) {
                                        delete static_cast<Tensor*>(self->manager_ctx);
                                        delete self;
                                      }};
  return api.PyCapsule_New(managed, kDlPackCapsule, [](void* capsule) {
    if (api.PyCapsule_IsValid(capsule, kDlPackCapsule) == 0) return;
    auto* unused = static_cast<DLManagedTensor*>(api.PyCapsule_GetPointer(capsule, kDlPackCapsule));
    unused->deleter(unused);
  });
}

std::string FindProgram() {
  if (const char* chosen = std::getenv("FARCALL_PYTHON"); chosen != nullptr && *chosen != '\0') {
    return chosen;
  }
  for (const char* path : {"/usr/bin/python3", "/usr/local/bin/python3"}) {
    if (access(path, X_OK) == 0) return path;
  }
  throw Error(
      ErrorKind::kUnsupported,
      Cat("the device has no /usr/bin/python3; install python3 and libpython3, or ", kHowToChoose));
}

// Python's own extension modules need its symbols to be global.
RuntimeLibrary OpenLibrary(const std::string& program) {
  const absl::StatusOr<Finished> asked = RunCommand({program, "-I", "-S", "-c", kFindLibrary});
  if (!asked.ok() || !asked->exit.ok()) {
    const std::string why = asked.ok() ? asked->output : Cat(asked.status().message());
    throw Error(ErrorKind::kUnsupported,
                Cat("the server cannot use ", program, " (", absl::StripAsciiWhitespace(why),
                    "); install Python 3.8 or later, and ", kHowToChoose));
  }
  RuntimeLibrary library;
  for (const absl::string_view path : absl::StrSplit(asked->output, '\n', absl::SkipEmpty())) {
    library.name = Cat(path);
    library.handle = dlopen(library.name.c_str(), RTLD_NOW | RTLD_GLOBAL);
    if (library.handle != nullptr) return library;
  }
  throw Error(ErrorKind::kUnsupported,
              Cat(program, " has no shared library (", dlerror(),
                  "); install its libpython package, such as Debian's libpython3.11, or ",
                  kHowToChoose, " for one that was built with --enable-shared"));
}

Interpreter StartInterpreter() {
  const std::string program = FindProgram();
  const RuntimeLibrary library = OpenLibrary(program);
#define FARCALL_PYTHON_FIND(function, ...)                                        \
  if (!library.Find(#function, api.function)) {                                   \
    throw Error(ErrorKind::kUnsupported, Cat(library.name, " lacks " #function)); \
  }
  FARCALL_PYTHON_FUNCTIONS(FARCALL_PYTHON_FIND)
#undef FARCALL_PYTHON_FIND
  // From the program's path, Python finds its virtual environment and its packages.
  api.Py_SetProgramName(api.Py_DecodeLocale(program.c_str(), nullptr));
  api.Py_InitializeEx(/*with signal handlers=*/0);
  const Object code(api.Py_CompileString(bridge::Source(), "<farcall>", kFileInput));
  bridge_module =
      code.empty() ? nullptr : api.PyImport_ExecCodeModule("_farcall_bridge", code.get());
  if (bridge_module == nullptr) api.PyErr_Print();
  api.PyEval_SaveThread();
  if (bridge_module == nullptr) {
    throw Error(ErrorKind::kUnsupported,
                Cat(program, " lacks a part of the standard library, which its output names"));
  }
  Object module(bridge_module);
  const auto version = module.CallMethod("start_worker").Decoded().As<std::string>();
  return {std::move(module), Cat("Python ", version)};
}

}  // namespace

Object::Object(const Object& other) : raw_(other.raw_) {
  if (raw_ == nullptr) return;
  const Gil gil;
  api.Py_IncRef(raw_);
}

Object::~Object() {
  if (raw_ == nullptr) return;
  const Gil gil;
  api.Py_DecRef(raw_);
}

Object Object::OfBytes(std::string_view bytes) {
  const Gil gil;
  return Object(Checked(api.PyBytes_FromStringAndSize(bytes.data(), std::ssize(bytes))));
}

Object Object::OfExports(std::span<const Tensor> tensors) {
  static MethodDefinition method = {"export", ExportTensor, kNoArguments, nullptr};
  const Gil gil;
  Object tuple(Checked(api.PyTuple_New(std::ssize(tensors))));
  for (ssize_t i = 0; i < std::ssize(tensors); ++i) {
    const Object owner(
        Checked(api.PyCapsule_New(new Tensor(tensors[i]), kTensorCapsule, [](void* capsule) {
          delete static_cast<Tensor*>(api.PyCapsule_GetPointer(capsule, kTensorCapsule));
        })));
    api.PyTuple_SetItem(tuple.raw_, i,
                        Checked(api.PyCFunction_NewEx(&method, owner.raw_, nullptr)));
  }
  return tuple;
}

Object Object::CallMethod(const char* name, std::initializer_list<Object> arguments) const {
  const Gil gil;
  const Object method(Checked(api.PyObject_GetAttrString(raw_, name)));
  const Object tuple(Checked(api.PyTuple_New(std::ssize(arguments))));
  ssize_t next = 0;
  for (const Object& argument : arguments) {
    api.Py_IncRef(argument.raw_);
    api.PyTuple_SetItem(tuple.raw_, next++, argument.raw_);
  }
  return method.Repeat(tuple, 1);
}

Object Object::Repeat(const Object& arguments, uint64_t times) const {
  const Gil gil;
  void* result = nullptr;
  for (; times != 0; --times) {
    api.Py_DecRef(result);  // It takes null.
    result = Checked(api.PyObject_CallObject(raw_, arguments.raw_));
  }
  return Object(result);
}

RetValue Object::Decoded() const {
  const Gil gil;
  char* bytes = nullptr;
  ssize_t size = 0;
  if (api.PyBytes_AsStringAndSize(raw_, &bytes, &size) != 0) ThrowRaised();
  return bridge::Decode({bytes, static_cast<size_t>(size)});
}

// It is never destroyed: a module's threads may run for as long as the worker does.
const Interpreter& Interpreter::Get() {
  static const auto* const started = new absl::StatusOr<Interpreter>(Catch(StartInterpreter));
  ThrowIfError(started->status());
  return **started;
}

}  // namespace farcall::server::python
