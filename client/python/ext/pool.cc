// farcall._core.Pool and Batch, and the two ways in which a Session gets a device from them.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "client/pool/job_dispatcher.h"
#include "client/pool/waiter.h"
#include "client/python/ext/bindings.h"
#include "client/python/ext/client.h"

namespace farcall::python {
namespace {

struct BoundPool {
  std::shared_ptr<client::PoolClient> pool_client;
};

void MakePool(BoundPool* self, const std::string& name, const std::string& etcd,
              const std::filesystem::path& etcd_credentials, bool insecure) {
  new (self)
      BoundPool{ValueOrThrow(client::PoolClient::Open(name, {etcd, etcd_credentials, insecure}))};
}

nb::tuple PoolStatusOf(const BoundPool& self) {
  const PoolStatus status = [&] {
    const nb::gil_scoped_release released;
    return ValueOrThrow(self.pool_client->Status({}));
  }();
  nb::list devices;
  for (const PoolStatus::Device& device : status.devices) {
    devices.append(nb::make_tuple(device.address, device.labels, device.holder,
                                  std::chrono::system_clock::to_time_t(device.held_since)));
  }
  nb::list queue;
  for (const PoolStatus::Waiter& waiter : status.queue) {
    queue.append(nb::make_tuple(waiter.client, waiter.priority, waiter.labels));
  }
  return nb::make_tuple(devices, queue);
}

// Opens `session`, and gives its device's labels.
Labels Acquire(const BoundPool& self, Client& session, const PoolRequest& request,
               const std::filesystem::path& credentials, int64_t timeout_ns) {
  Labels labels;
  session.Open(Duration(timeout_ns), [&](SessionOptions options) -> Session {
    options.credentials = credentials;
    PooledSession pooled = ValueOrThrow(client::AwaitDevice(*self.pool_client, request, options));
    labels = pooled.labels();
    return pooled;
  });
  return labels;
}

// The same, and gives its first job too. None once every job has finished.
nb::object AcquireDevice(client::JobDispatcher& self, Client& session,
                         const std::filesystem::path& credentials, int64_t timeout_ns) {
  struct Finished : std::exception {};
  Labels labels;
  size_t job = 0;
  try {
    session.Open(Duration(timeout_ns), [&](SessionOptions options) -> Session {
      options.credentials = credentials;
      std::optional<client::JobDispatcher::Start> start = ValueOrThrow(self.AcquireDevice(options));
      if (!start) throw Finished();
      labels = start->session.labels();
      job = start->job;
      return std::move(start->session);
    });
  } catch (const Finished&) {
    return nb::none();
  }
  return nb::make_tuple(labels, job);
}

// `failure` is empty if the job succeeded, and else the kind of its error, if that has one.
std::optional<size_t> Finish(client::JobDispatcher& self, Client& session, size_t job,
                             const std::string& failure) {
  std::optional<ErrorKind> kind;
  if (!failure.empty()) kind = ErrorKind::kRaised;
  for (const ErrorKind retried : {ErrorKind::kUnavailable, ErrorKind::kOverQuota}) {
    if (failure == NameOf(retried)) kind = retried;
  }
  std::optional<size_t> next;
  try {
    session.Use([&](Session& used) { next = self.Finish(job, kind, used); });
  } catch (nb::python_error& error) {
    // From printing the kernel's last output. The batch would wait for ever for `next`.
    error.discard_as_unraisable(session.self());
  }
  return next;
}

}  // namespace

void BindPool(nb::module_& module) {
  nb::class_<PoolRequest>(module, "PoolRequest")
      .def("__init__", [](PoolRequest* self, const Labels& labels, int priority, int64_t wait_ns) {
        new (self) PoolRequest{labels, priority, Duration(wait_ns)};
      });
  nb::class_<BoundPool>(module, "Pool")
      .def("__init__", &MakePool)
      .def("status", &PoolStatusOf)
      .def("acquire", &Acquire);
  nb::class_<client::JobDispatcher>(module, "Batch")
      .def("__init__",
           [](client::JobDispatcher* self, const BoundPool& pool, size_t count,
              const PoolRequest& request) {
             new (self) client::JobDispatcher(pool.pool_client, count, request);
           })
      .def("recruit", &AcquireDevice)
      .def("finish", &Finish)
      .def("stop", &client::JobDispatcher::Stop);
}

}  // namespace farcall::python
