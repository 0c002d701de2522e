// The sink and the clock of engine.h, as LiteRT's custom operators.
#ifndef FARCALL_SERVER_LOADERS_LITERT_PLUGIN_OWN_OPERATORS_H_
#define FARCALL_SERVER_LOADERS_LITERT_PLUGIN_OWN_OPERATORS_H_

#include <vector>

#include "server/loaders/litert/plugin/api.h"

namespace farcall::server::litert {

// What the two have seen. A compiled model owns one, and LiteRT writes to it as that model runs.
struct OwnOperators {
  // It must not move afterwards.
  Status Register(Handle options);

  bool is_sink_planned = false;
  std::vector<Sunk> sunk;
  std::vector<uint64_t> clock_readings;
};

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_PLUGIN_OWN_OPERATORS_H_
