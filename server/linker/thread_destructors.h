// Destroys a library's thread-local objects when it is unloaded.
//
// The C library destroys them only when their thread ends, and keeps their library loaded until
// then. The worker's main thread never ends, so the worker keeps that thread's list itself.
#ifndef FARCALL_SERVER_LINKER_THREAD_DESTRUCTORS_H_
#define FARCALL_SERVER_LINKER_THREAD_DESTRUCTORS_H_

#include "server/linker/elf_editor.h"

namespace farcall::server {

// Makes the library register its destructors with the worker.
void TakeOverThreadDestructors(const ElfFile& elf, ElfEditor& editor);

// Runs those that the library at these addresses has registered on the main thread, newest first.
// Only that thread may call it.
void RunThreadDestructors(const void* begin, const void* end);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_THREAD_DESTRUCTORS_H_
