// The module "builtin", which every server has. Its `echo` returns its first argument.
#include "server/loaders/loader.h"

#include "server/loaders/packed_module.h"

namespace farcall::server::builtin {
namespace {

bool Accepts(const ModuleFile& file) { return file.path.empty() && file.name == "builtin"; }

absl::StatusOr<std::unique_ptr<LoadedModule>> Load(const ModuleFile& /*file*/) {
  const PackedFunc echo = PackedFunc::FromPacked(
      [](PackedArgs args) { return args.size() == 0 ? RetValue() : args.Take(0); });
  return MakePackedModule(Module::Of({{"echo", echo}}));
}

}  // namespace

const Loader kLoader = {Accepts, Load};

}  // namespace farcall::server::builtin
