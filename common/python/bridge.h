// Farcall's end of bridge.py, which calls users' Python functions: references on the client, and
// modules on the device. The two ends are of one build, and exchange values as bytes.
//
// A value is a letter and then its fields. Numbers are 8 bytes, little-endian. A text is its length
// and then its bytes.
//
//   N, T, F   null, true, false            s, b    a string or bytes: a text
//   i, u      an integer, signed or not    l, t    a list or tuple: a count, and the items
//   f, c      a float; a complex number    m       a map: a count, and a text and a value for each
//   a         a tensor: its dtype as a text, its rank, its sizes, and its data as a text
//   r         a shared tensor: in place of the data, its device's type and id, address and length
//
// Any thread may call these functions. Failure is thrown as a farcall::Error.
#ifndef FARCALL_COMMON_PYTHON_BRIDGE_H_
#define FARCALL_COMMON_PYTHON_BRIDGE_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "farcall/module.h"

namespace farcall::bridge {

// The text of bridge.py.
const char* Source();

// With `shared`, tensors are listed there and not copied.
std::string Encode(ArgValue value, std::vector<Tensor>* shared = nullptr);
RetValue Decode(std::string_view bytes);

// Throws what bridge.py's `explain` gave.
[[noreturn]] void ThrowExplained(ArgValue explanation);

// A function that runs bridge.py's Reference. `description` is that one's, and `call` gives what
// its `call` does. What Python writes to a tensor argument is copied back.
PackedFunc ReferenceFunction(std::string_view description,
                             std::function<std::string(const std::string&)> call);

}  // namespace farcall::bridge

#endif  // FARCALL_COMMON_PYTHON_BRIDGE_H_
