// Session: the transfers of tensors and files.
#include <sys/mman.h>
#include <unistd.h>

#include "client/session/kernel_device.h"
#include "client/session/remote.h"
#include "common/posix/file.h"
#include "common/types/range.h"
#include "common/value/elements.h"
#include "common/wire/filler.h"
#include "common/wire/sha256.h"
#include "farcall/session.h"

namespace farcall {
namespace {

namespace fs = std::filesystem;

using client::Connection;
using client::Handle;

// Below this, sending a file takes less time than the round trip to ask whether it is cached.
constexpr size_t kAskFirstSize = 1 << 20;

absl::Status CannotCopy(const DLTensor& from, const DLTensor& to) {
  return BadArgument(internal::DescribeTensor(from), " cannot be copied to ",
                     internal::DescribeTensor(to));
}

// Filling new memory a small page at a time takes as long as the transfer itself.
Tensor NewDestination(const Shape& shape, DLDataType dtype) {
  Tensor tensor = Tensor::Empty(shape, dtype);
#ifdef MADV_HUGEPAGE
  constexpr size_t kHoldsHugePage = 4 << 20;
  if (const std::span<char> bytes = BytesOf(tensor); bytes.size() >= kHoldsHugePage) {
    const size_t into_page = reinterpret_cast<uintptr_t>(bytes.data()) % getpagesize();
    madvise(bytes.data() - into_page, bytes.size() + into_page, MADV_HUGEPAGE);  // Only a hint.
  }
#endif
  return tensor;
}

// Receives into a contiguous local tensor, which it makes if it is given none.
class TensorReply final : public client::PendingReply {
 public:
  explicit TensorReply(Tensor into) : tensor_(std::move(into)) {}

  const Tensor& tensor() const { return tensor_; }

 private:
  absl::Status Prepare(const v1::Reply& reply) {
    if (std::exchange(prepared_, true)) return absl::OkStatus();
    FARCALL_ASSIGN_OR_RETURN(const wire::Layout layout, wire::Decode(reply.tensor()));
    if (reply.data().size() + reply.more_data() != layout.byte_size) {
      return Failure(ErrorKind::kInternal, "the server sent a tensor of the wrong size");
    }
    try {
      if (!tensor_.defined()) tensor_ = NewDestination(layout.shape, layout.dtype);
    } catch (const std::bad_alloc&) {
      return Failure(ErrorKind::kOverQuota, "the client has no memory for ", layout.byte_size,
                     " bytes");
    }
    if (tensor_.shape() != layout.shape || !internal::Same(tensor_.dtype(), layout.dtype)) {
      return CannotCopy(layout.View(nullptr), tensor_.dl());
    }
    filler_ = wire::Filler(BytesOf(tensor_));
    return absl::OkStatus();
  }

  absl::Status OnData(const v1::Reply& reply, std::string_view piece) override {
    FARCALL_RETURN_IF_ERROR(Prepare(reply));
    filler_.Add(piece);
    return absl::OkStatus();
  }

  absl::Status OnReply(v1::Reply& reply) override { return Prepare(reply); }

  Tensor tensor_;
  bool prepared_ = false;
  wire::Filler filler_;
};

class FileReply final : public client::PendingReply {
 public:
  explicit FileReply(OutputFile& file) : file_(file) {}

 private:
  absl::Status OnData(const v1::Reply&, std::string_view piece) override {
    return file_.Append(piece);
  }

  OutputFile& file_;
};

Tensor Read(Connection& connection, ArgValue remote, Tensor into) {
  v1::Operation operation;
  Handle::Of(connection, remote).Write(operation.mutable_read_tensor()->mutable_tensor());
  const auto pending = std::make_shared<TensorReply>(std::move(into));
  client::Perform(connection, operation, pending);
  return pending->tensor();
}

// Waits for the answer to whether a file is cached. A miss has run nothing, so the file may follow.
bool IsCacheMiss(Connection& connection, const client::PendingReply& question) {
  return absl::IsNotFound(connection.Wait(question, client::UnseenErrors::Scope::kNone));
}

wire::Layout LayoutOf(const Shape& shape, DLDataType dtype, DLDevice device) {
  return ValueOrThrow(wire::Layout::Of(shape, dtype, device));
}

}  // namespace

Tensor Session::Upload(const Tensor& local, DLDevice device) {
  return client::Upload(connection(), local, device);
}

Tensor Session::Empty(const Shape& shape, DLDataType dtype, DLDevice device) {
  v1::NewTensor fill;
  fill.set_uninitialized(true);
  return client::NewTensor(connection(), LayoutOf(shape, dtype, device), std::move(fill));
}

Tensor Session::Full(const Shape& shape, const Tensor& element, DLDevice device) {
  if (client::RequireLocal(element).size() != 1) {
    throw Error(ErrorKind::kBadArgument,
                internal::DescribeTensor(element.dl()) + " is not one element to fill with");
  }
  v1::NewTensor fill;
  fill.set_element(element.data(), element.byte_size());
  return client::NewTensor(connection(), LayoutOf(shape, element.dtype(), device), std::move(fill));
}

Tensor Session::Random(const Shape& shape, DLDataType dtype, uint64_t seed, DLDevice device) {
  v1::NewTensor fill;
  fill.set_random_seed(seed);
  return client::NewTensor(connection(), LayoutOf(shape, dtype, device), std::move(fill));
}

Tensor Session::Uniform(const Shape& shape, DLDataType dtype, Interval range, uint64_t seed,
                        DLDevice device) {
  const wire::Layout layout = LayoutOf(shape, dtype, device);
  ThrowIfError(types::CheckBounds({range.low, range.high}, dtype));
  v1::NewTensor fill;
  fill.mutable_uniform()->set_seed(seed);
  fill.mutable_uniform()->set_low(range.low);
  fill.mutable_uniform()->set_high(range.high);
  return client::NewTensor(connection(), layout, std::move(fill));
}

Tensor Session::Download(ArgValue remote) { return Read(*connection(), remote, Tensor()); }

void Session::Copy(ArgValue from, ArgValue to) {
  const Tensor target = to;
  if (!target.is_remote()) {
    if (client::RequireLocal(target).is_contiguous()) {
      Read(*connection(), from, target);
    } else {
      CopyElements(Read(*connection(), from, Tensor::Empty(target.shape(), target.dtype())),
                   target);
    }
    return;
  }
  const Tensor source = Contiguous(client::RequireLocal(from));
  if (!SameLayout(source, target)) ThrowIfError(CannotCopy(source.dl(), target.dl()));
  v1::Operation operation;
  Handle::Of(*connection(), target).Write(operation.mutable_write_tensor()->mutable_tensor());
  ThrowIfError(
      connection()->Send(operation, {static_cast<const char*>(source.data()), source.byte_size()},
                         std::make_shared<client::PendingReply>(), Connection::Pace::kPipelined));
}

Module client::SendModule(const std::shared_ptr<Connection>& connection, const fs::path& file) {
  const Mapping content = ValueOrThrow(Mapping::OfFile(file));
  v1::Operation operation = Timed(*connection);
  operation.mutable_load()->set_name(file.filename().string());
  const auto module_of = [&](const std::shared_ptr<Handle>& handle) {
    handle->device = DeviceForFile(file);
    return ModuleOf(handle);
  };
  v1::Content* about = operation.mutable_load()->mutable_content();
  if (content.size() > kAskFirstSize) {
    about->set_sha256(Sha256().Add(content.view()).Finish());
    v1::Operation question = operation;
    question.mutable_load()->mutable_content()->set_cached(true);
    const std::shared_ptr<Handle> cached = Make(connection, question);
    if (!IsCacheMiss(*connection, *cached->made)) return module_of(cached);
  }
  return module_of(Make(connection, operation, content.view()));
}

void Session::PutFile(const fs::path& local, const std::string& name) {
  const Mapping content = ValueOrThrow(Mapping::OfFile(local));
  v1::Operation operation;
  operation.mutable_put_file()->set_name(name);
  if (content.size() > kAskFirstSize) {
    operation.mutable_put_file()->mutable_content()->set_sha256(
        Sha256().Add(content.view()).Finish());
    v1::Operation question = operation;
    question.mutable_put_file()->mutable_content()->set_cached(true);
    const auto answer = std::make_shared<client::PendingReply>();
    ThrowIfError(connection()->Send(question, {}, answer, Connection::Pace::kWaiting));
    if (!IsCacheMiss(*connection(), *answer)) return ThrowIfError(connection()->Wait(*answer));
  }
  client::Perform(*connection(), operation, content.view());
}

void Session::GetFile(const std::string& name, const fs::path& local) {
  OutputFile file = ValueOrThrow(OutputFile::Create(local.parent_path()));
  v1::Operation operation;
  operation.mutable_get_file()->set_name(name);
  client::Perform(*connection(), operation, std::make_shared<FileReply>(file));
  ThrowIfError(file.Commit(local));
}

std::vector<FileInfo> Session::ListFiles() {
  v1::Operation operation;
  operation.mutable_list_files();
  const v1::Reply reply = client::Perform(*connection(), operation);
  std::vector<FileInfo> files;
  for (const auto& file : reply.files().files()) files.push_back({file.name(), file.size()});
  return files;
}

void Session::RemoveFile(const std::string& name) {
  v1::Operation operation;
  operation.mutable_remove_file()->set_name(name);
  client::Perform(*connection(), operation);
}

}  // namespace farcall
