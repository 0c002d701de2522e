// Numbers as C holds them. Failure is thrown, in words that can follow a parameter's name.
#ifndef FARCALL_SERVER_CALL_C_NUMBERS_H_
#define FARCALL_SERVER_CALL_C_NUMBERS_H_

#include <cstdint>
#include <string_view>

#include "farcall/v1/prototype.pb.h"
#include "farcall/value.h"

namespace farcall::server {

// Throws "must be float*, but is str", followed by `why`.
[[noreturn]] void RefuseFor(const v1::CType& type, ArgValue value, std::string_view why = "");

// An integer type takes an enumerator's name too, and a character type a string of one.
void StoreNumber(const v1::CType& type, ArgValue value, char* place);
RetValue LoadNumber(const v1::CType& type, const char* place);

// The same for a bit-field of the struct at `place`.
void StoreBits(const v1::CType::Member& member, ArgValue value, char* place);
RetValue LoadBits(const v1::CType::Member& member, const char* place);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_CALL_C_NUMBERS_H_
