/* The client, for C and for other languages' bindings. Values are those of farcall/abi.h.
 *
 * Every function that can fail reports as FarcallCall does: it returns kFarcallOk with an owned
 * value in `*result`, or a FarcallErrorKind with a message there. Either way, FarcallRelease the
 * result. A value passes between C and C++ through RetValue::MoveToCHost and MoveFromCHost, with no
 * change of count. farcall/session.h says what each operation does, and which of them wait.
 */
#ifndef FARCALL_C_API_H_
#define FARCALL_C_API_H_

#include "farcall/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Gives a session, which ends when its last reference is released. With a NULL address, it starts a
 * private server. `timeout_ns` limits each call; 0 means no limit. `credentials` is a folder, as
 * in SessionOptions, or NULL for the default. */
FARCALL_API int FarcallConnect(const char* address, const char* credentials, int64_t timeout_ns,
                               FarcallValue* result);

/* A module: from a file on this machine, which is built if it is source, or one that the server has
 * registered. */
FARCALL_API int FarcallLoad(FarcallValue session, const char* path, FarcallValue* result);
FARCALL_API int FarcallFind(FarcallValue session, const char* name, FarcallValue* result);

/* FarcallLoad for source, with further `sources`, which end at a NULL, and compiler `flags`, which
 * are split into words as a shell would split them. Either may be NULL. */
FARCALL_API int FarcallBuild(FarcallValue session, const char* path, const char* const* sources,
                             const char* flags, FarcallValue* result);

/* `signature` may be NULL. */
FARCALL_API int FarcallGetFunction(FarcallValue session, FarcallValue module, const char* name,
                                   const char* signature, FarcallValue* result);

/* Each takes the arguments that are marked kFarcallMoved, even if it fails, and leaves them null.
 * FarcallSubmit does not wait: it gives a future, for FarcallWait or to be an argument. */
FARCALL_API int FarcallInvoke(FarcallValue function, FarcallValue* args, size_t count,
                              FarcallValue* result);
FARCALL_API int FarcallSubmit(FarcallValue session, FarcallValue function, FarcallValue* args,
                              size_t count, FarcallValue* result);
FARCALL_API int FarcallWait(FarcallValue future, FarcallValue* result);
/* Waits for every operation so far. Reports the errors of those whose results were released unused.
 */
FARCALL_API int FarcallSync(FarcallValue session, FarcallValue* result);

/* Each gives a FarcallTensor: a remote one, and a local one. */
FARCALL_API int FarcallUpload(FarcallValue session, const DLTensor* local, DLDevice device,
                              FarcallValue* result);
FARCALL_API int FarcallDownload(FarcallValue session, FarcallValue remote, FarcallValue* result);

/* One job, as in farcall/workload.h. Set `size` to its sizeof, so that a later release can add
 * fields. Any other field but `module` and `function` may be left zero. */
typedef struct FarcallWorkload {
  size_t size;
  const char* module; /* A file, a registered name, or "device:PATH". */
  const char* function;
  const char* signature;
  const char* const* sources; /* These two are those of FarcallBuild. */
  const char* flags;
  const char* device; /* "cpu", "cuda:0" */
  const char* grid;   /* Of a kernel: "n,m". */
  const char* block;

  const FarcallValue* args; /* They are borrowed. */
  size_t arg_count;
  const char* const* dims; /* Such as "n=1024,4096". They end at a NULL. */
  uint64_t seed;

  const FarcallValue* expect; /* One for each of the function's results. */
  size_t expect_count;
  const char* reference; /* A module, and its function if that has another name. */
  const char* reference_function;
  const double* rtol;
  const double* atol;
} FarcallWorkload;

/* As in farcall/bench.h. Set `size` to its sizeof. A field that is zero has its default. */
typedef struct FarcallBenchOptions {
  size_t size;
  int64_t budget_ns;
  double precision;
  uint64_t number;
  uint64_t repeat;
  int cold_cache;
  int threads;
  const char* flops;
  const char* bytes;
  int64_t warmup_ns;
  double margin;
  double confidence;
  double gate;
} FarcallBenchOptions;

/* Calls the function once, checks its result, and gives that with every tensor downloaded. */
FARCALL_API int FarcallCallWorkload(FarcallValue session, const FarcallWorkload* workload,
                                    FarcallValue* result);

/* Each gives results: a list with a record for each point of the sweep. `options` may be NULL. In a
 * comparison, side B is `function_b` of `module_b`, and a NULL for either means the workload's. */
FARCALL_API int FarcallBench(FarcallValue session, const FarcallWorkload* workload,
                             const FarcallBenchOptions* options, FarcallValue* result);
FARCALL_API int FarcallCompare(FarcallValue session, const FarcallWorkload* workload,
                               const char* module_b, const char* function_b,
                               const FarcallBenchOptions* options, FarcallValue* result);
/* The results in a file of the format "json". */
FARCALL_API int FarcallReadResults(const char* path, FarcallValue* result);

/* Gives a float, or a string or bool, of one record. `key` is its place in the JSON format:
 * "median_ns", "ci_ns/0", "ratio", "verdict", "b/median_ns". */
FARCALL_API int FarcallGetField(FarcallValue results, size_t index, const char* key,
                                FarcallValue* result);
/* Gives a string. `format` is "table", "json", "csv", "google-benchmark" or "html". */
FARCALL_API int FarcallFormatResults(FarcallValue results, const char* format,
                                     FarcallValue* result);

typedef enum FarcallGateStatus {
  kFarcallGatePassed = 0,
  kFarcallGateSlower = 1,
  kFarcallGateCannotTell = 2
} FarcallGateStatus;

/* Gives a FarcallGateStatus, as an int: whether B is slower than A by more than `fraction`. */
FARCALL_API int FarcallGate(FarcallValue results, double fraction, FarcallValue* result);

#ifdef __cplusplus
}
#endif

#endif /* FARCALL_C_API_H_ */
