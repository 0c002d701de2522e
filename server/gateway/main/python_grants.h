// Chooses the Python that workers load .py modules into, and lets them read it.
#ifndef FARCALL_SERVER_GATEWAY_MAIN_PYTHON_GRANTS_H_
#define FARCALL_SERVER_GATEWAY_MAIN_PYTHON_GRANTS_H_

#include <string>

#include "server/gateway/base/config.h"

namespace farcall::server {

// `chosen` is a path or a program's name. If it is empty, so may $FARCALL_PYTHON be. Then a private
// server takes the python3 on its user's PATH, and any other leaves workers to the system's, which
// needs no grant. It runs no program, because a private server starts for every command.
void GrantPython(std::string chosen, bool is_private, Config& config);

}  // namespace farcall::server

#endif  // FARCALL_SERVER_GATEWAY_MAIN_PYTHON_GRANTS_H_
