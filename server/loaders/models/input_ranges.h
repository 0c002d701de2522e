// Which numbers a model's inputs may hold, so that made-up inputs are valid ones.
#ifndef FARCALL_SERVER_LOADERS_MODELS_INPUT_RANGES_H_
#define FARCALL_SERVER_LOADERS_MODELS_INPUT_RANGES_H_

#include <optional>
#include <utility>
#include <vector>

#include "server/loaders/models/graph.h"

namespace farcall::server::models {

// From `low` up to the least of `end` and the sizes of `input_axes`. It has one of those at least.
struct InputRange {
  int64_t low = 0;
  std::optional<int64_t> end;
  std::vector<std::pair<NodeId, size_t>> input_axes;  // Dynamic axes of the graph's inputs.
  bool includes_end = false;
};

// One for each input. An input has a range if it is an index, a divisor or a mask.
std::vector<std::optional<InputRange>> InputRanges(const Graph& graph);

}  // namespace farcall::server::models

#endif  // FARCALL_SERVER_LOADERS_MODELS_INPUT_RANGES_H_
