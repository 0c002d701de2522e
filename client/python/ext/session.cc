// The methods of farcall._core.Session.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "client/python/ext/bindings.h"
#include "client/python/ext/convert.h"

namespace farcall::python {
namespace {

// Names in the session's folder are paths too, so that they are encoded as Python encodes files'.
using Path = std::filesystem::path;
using std::chrono::nanoseconds;

// Gives Python the value that `body` makes.
nb::object Make(Client& client, absl::FunctionRef<RetValue(Session&)> body,
                std::string label = "") {
  return ToPython(client, client.Use(body), std::move(label));
}

void Connect(Client& self, const std::string& address, const Path& credentials,
             int64_t timeout_ns) {
  self.Open(nanoseconds(timeout_ns), [&](SessionOptions options) {
    options.credentials = credentials;
    return Session::Connect(address, std::move(options));
  });
}

void Start(Client& self, const Path& server, int64_t timeout_ns) {
  self.Open(nanoseconds(timeout_ns),
            [&](SessionOptions options) { return Session::Local(std::move(options), server); });
}

nb::dict Info(Client& self) {
  const ServerInfo info = self.Use([](Session& session) { return session.Info(); });
  nb::dict fields;
  fields["version"] = info.version;
  fields["triple"] = info.triple;
  fields["libc"] = info.libc;
  fields["cpu_features"] = info.cpu_features;
  fields["emulated"] = info.emulated;
  fields["modules"] = info.modules;
  fields["sandbox"] = info.sandbox;
  fields["sandbox_detail"] = info.sandbox_detail;
  return fields;
}

nb::list Devices(Client& self) {
  nb::list devices;
  for (const DeviceInfo& device : self.Use([](Session& session) { return session.Devices(); })) {
    devices.append(nb::make_tuple(ToPython(device.device), Text(device.name), device.memory_bytes,
                                  device.cores, Text(device.architecture)));
  }
  return devices;
}

nb::tuple GetUsage(Client& self) {
  const Usage usage = self.Use([](Session& session) { return session.GetUsage(); });
  return nb::make_tuple(usage.handles, usage.tensor_bytes, usage.messages, usage.releases,
                        usage.data_bytes);
}

nb::object Find(Client& self, const std::string& name) {
  const auto find = [&](Session& session) { return session.Find(name); };
  return Make(self, find, name);
}

nb::object Load(Client& self, const Path& file, const std::vector<Path>& sources,
                const std::vector<std::string>& flags, const std::vector<std::string>& compiler,
                const Path& sysroot, const std::vector<Path>& headers,
                const std::vector<std::string>& functions, bool wait) {
  const BuildOptions build = {sources, flags, compiler, sysroot, headers, functions};
  const auto load = [&](Session& session) {
    return wait ? session.Load(file, build) : session.SubmitLoad(file, build);
  };
  return Make(self, load, file.filename());
}

nb::object LoadFromFolder(Client& self, const Path& name) {
  const auto load = [&](Session& session) { return session.LoadFromFolder(name); };
  return Make(self, load, name);
}

nb::object LoadFromDevice(Client& self, const Path& path, const std::vector<std::string>& flags,
                          const std::vector<std::string>& compiler, const Path& sysroot,
                          const std::vector<Path>& headers) {
  const BuildOptions build = {{}, flags, compiler, sysroot, headers};
  const auto load = [&](Session& session) { return session.LoadFromDevice(path, build); };
  return Make(self, load, path);
}

nb::object Upload(Client& self, nb::handle data, const std::string& device) {
  Converter converter;
  const Tensor local = converter.LocalTensor(data);
  return Make(self, [&](Session& session) { return session.Upload(local, DeviceNamed(device)); });
}

nb::object Empty(Client& self, const Shape& shape, const std::string& dtype,
                 const std::string& device) {
  return Make(self, [&](Session& session) {
    return session.Empty(shape, DataTypeNamed(dtype), DeviceNamed(device));
  });
}

nb::object Full(Client& self, const Shape& shape, const View& element, const std::string& device) {
  return Make(self, [&](Session& session) {
    return session.Full(shape, element.tensor, DeviceNamed(device));
  });
}

nb::object Random(Client& self, const Shape& shape, const std::string& dtype, uint64_t seed,
                  const std::string& device) {
  return Make(self, [&](Session& session) {
    return session.Random(shape, DataTypeNamed(dtype), seed, DeviceNamed(device));
  });
}

nb::object Uniform(Client& self, const Shape& shape, const std::string& dtype, double low,
                   double high, uint64_t seed, const std::string& device) {
  return Make(self, [&](Session& session) {
    return session.Uniform(shape, DataTypeNamed(dtype), {low, high}, seed, DeviceNamed(device));
  });
}

void PutFile(Client& self, const Path& path, const Path& name) {
  self.Use([&](Session& session) { session.PutFile(path, name); });
}

void GetFile(Client& self, const Path& name, const Path& path) {
  self.Use([&](Session& session) { session.GetFile(name, path); });
}

nb::dict ListFiles(Client& self) {
  nb::dict sizes;
  for (const FileInfo& file : self.Use([](Session& session) { return session.ListFiles(); })) {
    sizes[Text(file.name)] = file.size;
  }
  return sizes;
}

void RemoveFile(Client& self, const Path& name) {
  self.Use([&](Session& session) { session.RemoveFile(name); });
}

}  // namespace

void BindSession(nb::module_& module) {
  nb::class_<Client>(module, "Session")
      .def(nb::init<>())
      .def_prop_ro("_closed", &Client::closed)
      .def("_connect", &Connect)
      .def("_start", &Start)
      .def("_close", &Client::Close)
      .def("_sync", [](Client& self) { self.Use([](Session& session) { session.Sync(); }); })
      .def("_cancel", [](Client& self) { self.Use([](Session& session) { session.Cancel(); }); })
      .def("_info", &Info)
      .def("_devices", &Devices)
      .def("_usage", &GetUsage)
      .def("_find", &Find)
      .def("_load", &Load)
      .def("_load_from_folder", &LoadFromFolder)
      .def("_load_from_device", &LoadFromDevice)
      .def("_upload", &Upload)
      .def("_empty", &Empty)
      .def("_full", &Full)
      .def("_random", &Random)
      .def("_uniform", &Uniform)
      .def("_put_file", &PutFile)
      .def("_get_file", &GetFile)
      .def("_list_files", &ListFiles)
      .def("_remove_file", &RemoveFile);
}

}  // namespace farcall::python
