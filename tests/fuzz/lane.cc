// A client that writes anything into its half of a lane.
#include "common/wire/lane.h"

#include <cstring>

#include "common/wire/limits.h"
#include "farcall/v1/session.pb.h"
#include "server/gateway/state/arena.h"
#include "tests/fuzz/target.h"

namespace farcall::fuzz {
namespace {

using wire::Lane;

Mapping MapLane() {
  static const Fd file = ValueOrThrow(server::MakeSealedMemory("lane", sizeof(Lane::Memory)));
  return ValueOrThrow(Mapping::Shared(file, sizeof(Lane::Memory)));
}

Lane::Memory& SharedMemory() {
  static const Mapping memory = MapLane();
  return *reinterpret_cast<Lane::Memory*>(memory.data());
}

// The input is the position that the client claims, and then the start of its ring.
bool RunLane(std::string_view input) {
  uint64_t written = 0;
  if (input.size() < sizeof(written)) return false;
  std::memcpy(&written, input.data(), sizeof(written));
  Lane::Half& half = SharedMemory().client;
  half.written = written;
  const size_t size = input.substr(sizeof(written)).copy(half.ring, sizeof(half.ring));
  Lane server(MapLane(), Lane::Side::kServer, Fd());
  bool accepted = true;
  for (v1::Request request; accepted && server.Ready();) {
    accepted = server.Take(request, [](std::string_view piece) {
      Demand(std::string(piece).size() <= wire::kChunkSize, "a chunk lies within the ring");
    }) != wire::Received::kMalformed;
  }
  std::memset(half.ring, 0, size);
  return accepted;
}

std::vector<std::string> LaneSeeds() {
  SharedMemory().server.read = 0;
  Lane client(MapLane(), Lane::Side::kClient, Fd());
  v1::Request request;
  request.add_operations()->set_more_data(4);
  const std::string message = request.SerializeAsString();
  for (Lane::Outgoing outgoing : {Lane::Outgoing{message}, {"1234", /*is_chunk=*/true}, {}}) {
    client.Write(outgoing);
  }
  const uint64_t written = SharedMemory().client.written;
  return {std::string(reinterpret_cast<const char*>(&written), sizeof(written)) +
          std::string(SharedMemory().client.ring, written)};
}

}  // namespace

Target LaneTarget() { return {"lane", RunLane, LaneSeeds}; }

}  // namespace farcall::fuzz
