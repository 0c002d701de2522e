// Keeps a library loaded for as long as something that it made is in use, and no longer.
//
// An object's destructor is in the library that made it. Strings, lists and maps are only data, so
// the worker copies those. Any other object gets a share in its library. All of these functions
// are thread-safe.
#ifndef FARCALL_SERVER_LINKER_LIBRARY_OBJECTS_H_
#define FARCALL_SERVER_LINKER_LIBRARY_OBJECTS_H_

#include <memory>

#include "farcall/module.h"
#include "server/linker/shared_library.h"

namespace farcall::server {

// Gives a value like `result`, which a function has just returned, that may outlive its module.
// `callee` is the function's library, or null. Throws kWrongResult if containers nest too deeply.
RetValue AdoptResult(RetValue result, SharedLibrary* callee);

// The library that made `object`, or null if none of the session's did.
std::shared_ptr<SharedLibrary> MakerOf(ArgValue object);

// Call it before `callee` gets `args`. With another library's function, module or object, the two
// can call each other and swap objects unseen. Both then stay loaded, and are watched together.
void NoteArguments(SharedLibrary& callee, PackedArgs args);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_LIBRARY_OBJECTS_H_
