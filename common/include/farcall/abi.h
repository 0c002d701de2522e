/* The module ABI: all that a C library needs to be a Farcall module.
 *
 *   static int Add(void* self, FarcallValue* args, size_t count, FarcallValue* result) {
 *     *result = FarcallInt(args[0].value.v_int64 + args[1].value.v_int64);
 *     return kFarcallOk;
 *   }
 *   FARCALL_EXPORT_C(add, "(a: i64, b: i64) -> i64", Add);
 *
 * A module links against nothing. A later minor version only appends: to the enumerations, and to
 * the structs that begin with their size.
 */
#ifndef FARCALL_ABI_H_
#define FARCALL_ABI_H_

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <dlpack/dlpack.h>

#define FARCALL_ABI_MAJOR 1
#define FARCALL_ABI_MINOR 0
#define FARCALL_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define FARCALL_EXTERN_C extern "C"
extern "C" {
#else
#define FARCALL_EXTERN_C
#endif

/* NOLINTBEGIN(google-readability-casting,modernize-use-nullptr): this is C. */

/* Why something failed. The same numbers travel on the wire. */
typedef enum {
  kFarcallOk = 0,
  kFarcallBadArgument = 1,
  kFarcallNotFound = 2,
  kFarcallRaised = 3,
  kFarcallCrashed = 4,
  kFarcallTimedOut = 5,
  kFarcallCancelled = 6,
  kFarcallOverQuota = 7,
  kFarcallLost = 8,
  kFarcallBadModule = 9,
  kFarcallUnsupported = 10,
  kFarcallWrongResult = 11,
  kFarcallRefused = 12,
  kFarcallUnavailable = 13,
  kFarcallInternal = 14
} FarcallErrorKind;

/* What a value holds. From kFarcallString on, it points to a reference-counted FarcallObject. */
typedef enum {
  kFarcallNull = 0,
  kFarcallBool = 1,      /* v_int64, 0 or 1 */
  kFarcallInt = 2,       /* v_int64 */
  kFarcallFloat = 3,     /* v_float64 */
  kFarcallPointer = 4,   /* v_handle; nobody owns what it points to */
  kFarcallDataType = 5,  /* v_type */
  kFarcallDevice = 6,    /* v_device */
  kFarcallLargeInt = 7,  /* v_int64, as the bits of an unsigned integer of 2^63 or more */
  kFarcallString = 64,   /* FarcallBytes */
  kFarcallBytes = 65,    /* FarcallBytes */
  kFarcallTensor = 66,   /* FarcallTensor */
  kFarcallList = 67,     /* FarcallList */
  kFarcallMap = 68,      /* FarcallList: key, value, key, value; distinct strings, in byte order */
  kFarcallFunction = 69, /* FarcallFunction */
  kFarcallModule = 70,   /* FarcallModule */
  kFarcallObject = 71,   /* any other struct that begins with a FarcallObject */
  kFarcallComplex = 72   /* FarcallComplex */
} FarcallTypeCode;

/* FarcallObject.flags: the object stands for one in another process, and has no data here. */
enum { kFarcallRemote = 1 };

typedef struct FarcallObject {
  uint32_t ref_count; /* Change it with FarcallRetain and FarcallRelease only. */
  uint32_t flags;
  const char* type_key;
  void (*destroy)(struct FarcallObject* self);
  void* host; /* Farcall's own; NULL in objects that a module makes. */
} FarcallObject;

typedef union {
  int64_t v_int64;
  double v_float64;
  void* v_handle;
  DLDataType v_type;
  DLDevice v_device;
  FarcallObject* v_object;
} FarcallPayload;

/* FarcallValue.flags, on an argument: the caller has given up this reference. The callee may take
 * it by setting the argument to null; the caller releases whatever is left. */
enum { kFarcallMoved = 1 };

typedef struct {
  int32_t type_code;
  uint32_t flags;
  FarcallPayload value;
} FarcallValue;

/* A packed function. It borrows `args`, and `*result` is null on entry. It returns kFarcallOk with
 * an owned value in `*result`, or a FarcallErrorKind with a message (a string) there. */
typedef int (*FarcallCall)(void* self, FarcallValue* args, size_t count, FarcallValue* result);

typedef struct {
  FarcallObject header;
  const char* data; /* `size` bytes, then a NUL. */
  size_t size;
} FarcallBytes;

typedef struct {
  FarcallObject header;
  double real;
  double imaginary;
} FarcallComplex;

typedef struct {
  FarcallObject header;
  DLTensor tensor;
} FarcallTensor;

typedef struct {
  FarcallObject header;
  const FarcallValue* items;
  size_t size;
} FarcallList;

typedef struct {
  FarcallObject header;
  FarcallCall call;      /* `self` is this object. */
  const char* signature; /* May be NULL. */
} FarcallFunction;

/* Both members report as FarcallCall does. `list` gives a list of the functions' names. */
typedef struct {
  FarcallObject header;
  int (*find)(void* self, const char* name, FarcallValue* result);
  int (*list)(void* self, FarcallValue* result);
} FarcallModule;

/* What the worker offers to modules. Each member is thread-safe and reports as FarcallCall does. */
typedef struct {
  size_t struct_size;
  /* An uninitialised row-major tensor. Returning it to the client costs no copy. */
  int (*new_tensor)(const int64_t* shape, int ndim, DLDataType dtype, DLDevice device,
                    FarcallValue* result);
  /* A module that the server has registered, or that this session has loaded, by name. */
  int (*find_module)(const char* name, FarcallValue* result);
  /* A pointer: the CUstream or cl_command_queue on which to put an accelerator's work. It also
   * makes a CUDA device the calling thread's. */
  int (*get_stream)(DLDevice device, FarcallValue* result);
} FarcallHost;

/* The worker sets this once the library's constructors have run. It is NULL outside a worker. */
/* NOLINTNEXTLINE(misc-definitions-in-headers): a weak definition, one for each library. */
FARCALL_API __attribute__((weak)) const FarcallHost* farcall_host;

/* The function NAME of a module is the exported variable farcall_export_NAME. */
typedef struct {
  size_t struct_size;
  uint32_t abi_major;
  uint32_t abi_minor;
  const char* signature; /* May be NULL. If not, arguments are checked before `call` runs. */
  FarcallCall call;      /* `self` is this struct. */
} FarcallExport;

#define FARCALL_EXPORT_C(name, signature, call)                              \
  FARCALL_EXTERN_C FARCALL_API const FarcallExport farcall_export_##name = { \
      sizeof(FarcallExport), FARCALL_ABI_MAJOR, FARCALL_ABI_MINOR, (signature), (call)}

static inline FarcallValue FarcallNull(void) {
  FarcallValue made = {kFarcallNull, 0, {0}};
  return made;
}

static inline FarcallValue FarcallInt(int64_t number) {
  FarcallValue made = {kFarcallInt, 0, {number}};
  return made;
}

static inline FarcallValue FarcallFloat(double number) {
  FarcallValue made = {kFarcallFloat, 0, {0}};
  made.value.v_float64 = number;
  return made;
}

static inline void FarcallFree(FarcallObject* self) { free(self); }

/* An owned copy of `size` bytes, as a string; null if memory has run out. */
static inline FarcallValue FarcallString(const char* data, size_t size) {
  FarcallValue made = FarcallNull();
  FarcallBytes* bytes = (FarcallBytes*)malloc(sizeof(FarcallBytes) + size + 1);
  if (bytes == NULL) return made;
  char* copy = (char*)(bytes + 1);
  if (size != 0) memcpy(copy, data, size);
  copy[size] = '\0';
  FarcallBytes filled = {{1, 0, "farcall.Bytes", FarcallFree, NULL}, copy, size};
  *bytes = filled;
  made.type_code = kFarcallString;
  made.value.v_object = &bytes->header;
  return made;
}

/* For failing in one line: `return FarcallRaise(result, "n must be even");` */
static inline int FarcallRaise(FarcallValue* result, const char* message) {
  *result = FarcallString(message, strlen(message));
  return kFarcallRaised;
}

/* Returns a further owned reference to what `value` holds. */
static inline FarcallValue FarcallRetain(FarcallValue value) {
  if (value.type_code >= kFarcallString) {
    __atomic_fetch_add(&value.value.v_object->ref_count, 1, __ATOMIC_RELAXED);
  }
  value.flags = 0;
  return value;
}

/* Gives up an owned value, and leaves null in its place. */
static inline void FarcallRelease(FarcallValue* value) {
  const FarcallValue old = *value;
  *value = FarcallNull();
  if (old.type_code >= kFarcallString &&
      __atomic_sub_fetch(&old.value.v_object->ref_count, 1, __ATOMIC_ACQ_REL) == 0) {
    old.value.v_object->destroy(old.value.v_object);
  }
}

/* NOLINTEND(google-readability-casting,modernize-use-nullptr) */

#ifdef __cplusplus
}
#endif

#endif /* FARCALL_ABI_H_ */
