#include "server/gateway/session/arguments.h"

#include "common/wire/limits.h"

namespace farcall::server {
namespace {

// Protobuf has bounded the depth.
void VisitRefs(const v1::Value& value, absl::FunctionRef<void(const v1::Ref&)> visit) {
  if (value.has_ref()) return visit(value.ref());
  ForEachRef((value.has_tuple() ? value.tuple() : value.list()).items(), visit);
  for (const v1::Value::Map::Entry& entry : value.map().entries()) VisitRefs(entry.value(), visit);
}

}  // namespace

void ForEachRef(const wire::Values& values, absl::FunctionRef<void(const v1::Ref&)> visit) {
  for (const v1::Value& value : values) VisitRefs(value, visit);
}

absl::StatusOr<std::vector<RetValue>> ResolveArguments(const wire::Values& values,
                                                       const OperationData& data,
                                                       const HandleTable& handles,
                                                       const Config& config) {
  if (data.size > wire::kMaxStringData) {
    return Failure(ErrorKind::kOverQuota, "a call's strings may take ", wire::kMaxStringData >> 30,
                   " GiB; put bulk data in a tensor or a file");
  }
  // The gateway holds several copies of them, which a small container has no room for.
  if (data.size > config.max_total_in_flight) {
    return Failure(
        ErrorKind::kOverQuota, "a call's strings may take ", config.max_total_in_flight,
        " bytes on this server (--max-total-in-flight); put bulk data in a tensor or a file");
  }
  std::string strings;
  if (data.size > 0) {
    FARCALL_RETURN_IF_ERROR(data.read([&](std::string_view piece) { strings.append(piece); }));
  }
  const auto resolve = [&](const v1::Value& value) -> absl::StatusOr<RetValue> {
    if (!value.has_ref()) return BadArgument("an argument is an `object`; send its `ref`");
    return handles.Get(value.ref());
  };
  return wire::ValueDecoder(strings, resolve, config.max_nesting).Decode(values);
}

void ReleaseMoved(const wire::Values& values, HandleTable& handles) {
  ForEachRef(values, [&](const v1::Ref& ref) {
    if (ref.move()) handles.Release(ref).IgnoreError();
  });
}

}  // namespace farcall::server
