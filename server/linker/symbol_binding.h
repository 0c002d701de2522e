// Gives a library the symbols that its code would have in a program.
//
// The dynamic linker looks for every symbol in the worker and the worker's libraries first. A
// module's variable `step` would then be the C library's function of that name. RTLD_DEEPBIND
// reverses the order for all symbols, which breaks a replaced malloc, the worker's copies of
// `stdout` and `std::cout`, and every sanitizer. So only the symbols that would go wrong are bound.
#ifndef FARCALL_SERVER_LINKER_SYMBOL_BINDING_H_
#define FARCALL_SERVER_LINKER_SYMBOL_BINDING_H_

#include <span>
#include <string_view>

#include "server/linker/elf_editor.h"

namespace farcall::server {

// Whether the file name is that of a library of which a process can have only one: the C and C++
// runtimes, and the dynamic linker.
bool IsRuntimeLibrary(std::string_view path);

// Whether the symbol is a definition that is to take the place of a needed library's.
bool MayOverride(const ElfSymbol& symbol);

// `dependencies` are the handles of the libraries that `elf` needs, without the runtime's.

// Makes the library use its own definitions, and then those of `dependencies`, before the worker's.
// Its allocator is the exception, where it could not work. A note on stderr then calls it `name`.
void BindAsInProgram(std::string_view name, const ElfFile& elf, std::span<void* const> dependencies,
                     ElfEditor& editor);

// GCC marks inline variables, and the statics of inline functions and templates, STB_GNU_UNIQUE.
// The dynamic linker gives every library the first such definition that it met, and never unloads
// the library that has it. This makes the library share them with `dependencies` only.
void SeparateUniqueSymbols(const ElfFile& elf, std::span<void* const> dependencies,
                           ElfEditor& editor);

// For a library that is to keep its unique symbols. It is false if another has kept one of them.
bool ClaimUniqueSymbols(const ElfFile& elf);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_SYMBOL_BINDING_H_
