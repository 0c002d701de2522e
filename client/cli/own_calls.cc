#include "client/cli/own_calls.h"

namespace farcall::cli {
namespace {

template <typename T>
std::vector<T> Concatenated(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

void ApplyToReference(const SideOptions& own, Implementation& reference) {
  reference.module.build.headers = Concatenated(reference.module.build.headers, own.headers);
  reference.signature = own.signature;
  reference.arguments = own.arguments;
  if (own.setup.empty() && own.teardown.empty()) return;
  reference.setup = own.setup;
  reference.teardown = own.teardown;
}

void ApplyToSides(const SideOptions& own_a, const SideOptions& own_b, Workload& a,
                  std::span<Implementation> others) {
  FunctionOptions& options = a.options;
  for (Implementation& side : others) {
    const SideOptions own = &side == others.data() ? own_b : SideOptions();
    side.module.build.headers = Concatenated(side.module.build.headers, own.headers);
    side.signature = own.signature;
    side.arguments = own.arguments;
    // What is given for A alone must not reach the others through the workload.
    if (own_a.signature || !own_a.arguments.empty()) {
      if (!side.signature) side.signature = options.signature;
      if (side.arguments.empty()) side.arguments = options.arguments;
    }
    side.setup = Concatenated(options.setup, own.setup);
    side.teardown = Concatenated(own.teardown, options.teardown);
  }
  a.module.build.headers = Concatenated(a.module.build.headers, own_a.headers);
  options.signature = own_a.signature.value_or(options.signature);
  if (!own_a.arguments.empty()) options.arguments = own_a.arguments;
  options.setup = Concatenated(options.setup, own_a.setup);
  options.teardown = Concatenated(own_a.teardown, options.teardown);
}

}  // namespace farcall::cli
