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

/* A module: from a file on this machine, or one that the server has registered. */
FARCALL_API int FarcallLoad(FarcallValue session, const char* path, FarcallValue* result);
FARCALL_API int FarcallFind(FarcallValue session, const char* name, FarcallValue* result);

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

#ifdef __cplusplus
}
#endif

#endif /* FARCALL_C_API_H_ */
