// Makes the libraries that a module needs use the module's definitions, as they would a program's.
//
// A program that defines `xerbla_` replaces OpenBLAS's. But a session's modules share one OpenBLAS,
// which may have been loaded before any of them. So the worker changes the addresses that the
// dynamic linker has stored in it, whenever it switches to or from the module.
#ifndef FARCALL_SERVER_LINKER_SYMBOL_OVERRIDES_H_
#define FARCALL_SERVER_LINKER_SYMBOL_OVERRIDES_H_

#include <cstdint>
#include <vector>

#include "server/call/module_context.h"

namespace farcall::server {

// The module's SharedLibrary owns it. Only the worker's main thread calls it.
class SymbolOverrides final : public ModuleSetting {
 public:
  // A word in a needed library that holds the address of a symbol.
  struct Slot {
    uintptr_t* word;
    uintptr_t original;
    uintptr_t replacement;
  };

  // `module` is dlopen's handle of a SharedLibrary. This changes no address yet.
  explicit SymbolOverrides(void* module);

  const std::vector<Slot>& slots() const { return slots_; }

  void Enter() override;
  void Leave() override;

 private:
  std::vector<Slot> slots_;
};

}  // namespace farcall::server

#endif  // FARCALL_SERVER_LINKER_SYMBOL_OVERRIDES_H_
