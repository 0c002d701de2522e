// A model's graph, as `farcall functions` prints it.
#ifndef FARCALL_CLIENT_CLI_GRAPH_TEXT_H_
#define FARCALL_CLIENT_CLI_GRAPH_TEXT_H_

#include <string>

#include "farcall/module.h"

namespace farcall::cli {

// Indented lines: the inputs, the outputs, the operators' counts, and the nodes if it has them.
std::string GraphText(const Map& graph);

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_GRAPH_TEXT_H_
