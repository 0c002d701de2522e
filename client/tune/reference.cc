#include "client/tune/reference.h"

#include "client/workload/model.h"
#include "client/workload/python_reference.h"

namespace farcall::tune {

Reference Reference::Make(Session& session, const Workload& job, const Workload& first) {
  const Implementation code = workload::Complete(*job.check.reference, job);
  const std::string& name = code.module.name;
  if (PackedFunc local = workload::LocalReferenceOf(session, job, code); local.defined()) {
    Reference made = {code};
    if (!code.local.defined()) made.built.files = {name};
    made.code.local = std::move(local);
    return made;
  }
  FunctionOptions options = workload::OptionsFor(name, {job.module.name, name}, first.options);
  const bool has_kernels = workload::DefaultDevice(name).device_type != kDLCPU;
  if (!has_kernels) {
    options.grid.clear();
    options.block.clear();
  }
  // It is the device that compiles an OpenCL file.
  const auto loads = [&](const workload::BuiltModule& built) {
    return Catch([&] { session.Functions(workload::SendBuilt(session, built)); }).ok();
  };
  Workload own = {code.module, code.function, options, DeviceOf(job)};
  if (code.setup) own.options.setup = *code.setup;
  if (code.teardown) own.options.teardown = *code.teardown;
  std::optional<Build> build(BuildOne(session, own));
  if (name == job.module.name && (!build->ok() || !loads(**build))) {
    own.module = first.module;
    build.emplace(BuildOne(session, own));
  }
  ThrowIfError(WithContext(build->status(), "the reference"));
  return {code, std::move(options), **std::move(build)};
}

}  // namespace farcall::tune
