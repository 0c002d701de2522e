// Reads a function's types from its entry in DWARF.
#ifndef FARCALL_CLIENT_PROTOTYPES_DWARF_TYPES_H_
#define FARCALL_CLIENT_PROTOTYPES_DWARF_TYPES_H_

#include <elfutils/libdw.h>

#include <optional>
#include <string_view>

#include "farcall/v1/prototype.pb.h"

namespace farcall::prototypes {

// `function` is a subprogram, or the type of one. The result is empty if the entry does not tell
// the parameters, as with -g1, assembly and K&R definitions. Damage is thrown as kBadModule, in
// words that can follow "the debug information is damaged: ".
std::optional<v1::Prototype> ReadPrototype(Dwarf_Die function);

// The entry that an attribute names, if `entry` or one that it completes has the attribute.
std::optional<Dwarf_Die> Follow(Dwarf_Die entry, unsigned attribute);

// Throws with `why` or, by default, with libdw's last error.
[[noreturn]] void ThrowDamage(std::string_view why = "");

}  // namespace farcall::prototypes

#endif  // FARCALL_CLIENT_PROTOTYPES_DWARF_TYPES_H_
