// Zig's `cc`: a clang that brings the headers and libraries of every target and every glibc.
// Any thread may call these functions.
#ifndef FARCALL_CLIENT_COMPILE_ZIG_H_
#define FARCALL_CLIENT_COMPILE_ZIG_H_

#include <optional>
#include <string>
#include <vector>

#include "client/compile/compile.h"

namespace farcall::compile {

// Zig links its C++ library into a module, which would export that library's `new` and `delete` as
// if it meant to replace the worker's. This keeps them inside.
inline constexpr char kZigVersionScript[] = "{ local: _Znw*; _Zna*; _Zdl*; _Zda*; };\n";

// The `zig` of the ziglang package that is installed beside Farcall's, or else one on PATH.
std::optional<std::string> FindZig();

// Whether the command is `zig`, `zig cc` or `zig c++`. With more words, its target is the user's.
bool IsPlainZig(const Command& command);

// The server's triple with its version of glibc: "aarch64-linux-gnu.2.28".
std::string ZigTarget(const ServerInfo& server);

// Zig takes no -march. This is its flag for the features of ServerInfo::cpu_features.
std::string ZigCpuFlag(const std::vector<std::string>& features);

// To Zig, -mtune is another name for -mcpu, and so would turn on features that the device may lack.
Command ZigTuningFlags(const std::string& model);

// Zig reads -O as one of its own build modes, each of which brings further settings. These flags
// undo that, so that `flags` mean what they do to any clang. They must come before the user's.
Command ZigPlainFlags(const Command& flags);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_ZIG_H_
