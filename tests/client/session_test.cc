// Modules, tensors, files and output through a session.
#include <cstring>
#include <future>
#include <mutex>
#include <numeric>
#include <thread>

#include "common/value/elements.h"
#include "common/wire/limits.h"
#include "tests/client/test_session.h"

namespace farcall {
namespace {

using enum ErrorKind;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;

constexpr DLDataType kByte = DataTypeOf<uint8_t>();

Tensor RandomTensor(const Shape& shape, DLDataType dtype) {
  Tensor tensor = Tensor::Empty(shape, dtype);
  FillRandom(tensor, 7);
  return tensor;
}

bool Equal(const Tensor& a, const Tensor& b) {
  return SameLayout(a, b) && std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

class Sessions : public testing::Test {
 protected:
  std::string out_;
  std::string err_;
  std::mutex progress_mutex_;
  std::vector<uint64_t> progress_;
  Session session_ = StartSession({.on_stdout = [this](std::string_view text) { out_ += text; },
                                   .on_stderr = [this](std::string_view text) { err_ += text; },
                                   .on_progress =
                                       [this](uint64_t done, uint64_t) {
                                         const std::lock_guard lock(progress_mutex_);
                                         progress_.push_back(done);
                                       }});
  Module module_ = session_.Load(TestModule("fixtures"));
  PackedFunc echo_ = session_.Find("builtin")["echo"];
  TemporaryFolder folder_ = ValueOrThrow(TemporaryFolder::Create());
};

TEST_F(Sessions, EveryDtypeRoundTripsAtRankZeroEmptyAndAligned) {
  const PackedFunc alignment = module_["alignment"];
  for (const internal::NamedDataType& known : internal::kDataTypes) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{2, 0, 3}, Shape{3, 5}}) {
      const Tensor local = RandomTensor(shape, {known.code, known.bits, 1});
      const Tensor remote = echo_(local);
      EXPECT_TRUE(Equal(session_.Download(remote), local)) << internal::DescribeTensor(local.dl());
      EXPECT_TRUE(Equal(session_.Download(session_.Random(shape, local.dtype(), 7)), local));
      EXPECT_EQ(alignment(remote).TryAsInt(), 0);
    }
  }
}

TEST_F(Sessions, SizesAroundEachChunkBoundaryRoundTrip) {
  for (const size_t edge :
       {wire::kMaxInlineData, wire::kBatchSize, wire::kChunkSize, 2 * wire::kChunkSize,
        size_t{wire::kReceiptInterval}, wire::kMaxMessageSize, 2 * wire::kMaxMessageSize,
        size_t{wire::kSmallestSendWindow}}) {
    for (const int64_t size : {edge - 1, edge, edge + 1}) {
      const Tensor local = RandomTensor({size}, kByte);
      EXPECT_TRUE(Equal(session_.Download(session_.Upload(local)), local)) << size;
      const std::string text(local.data<uint8_t>(), local.data<uint8_t>() + size);
      EXPECT_TRUE(echo_(text).As<std::string>() == text) << size;
    }
  }
}

TEST_F(Sessions, ManyStringsLargerTogetherThanAMessageRoundTrip) {
  std::vector<std::string> texts(300);
  for (size_t i = 0; i < texts.size(); ++i)
    texts[i].assign(i % 7 == 0 ? 70'000 : 30'000, 'a' + i % 26);
  EXPECT_TRUE(echo_(texts).As<std::vector<std::string>>() == texts);
}

TEST_F(Sessions, ValuesPastTheLimitsAreRefusedAndTheSessionGoesOn) {
  RetValue nested = 1;
  for (int depth = 0; depth < wire::kMaxValueDepth; ++depth) nested = Map::Of({{"a", nested}});
  EXPECT_TRUE(echo_(nested).IsObjectRef<Map>());
  EXPECT_THAT([&] { echo_(List::Of({nested})); }, Fails(kBadArgument, "nest only 24 deep"));
  EXPECT_THAT([&] { echo_(std::vector<int>(1'000'000)); }, Fails(kOverQuota, "in a tensor"));
  EXPECT_THAT([&] { session_.Empty({2, -1}, kByte); }, Fails(kBadArgument, "negative dimension"));
  EXPECT_THAT([&] { session_.Download(session_.Empty({int64_t{1} << 50}, kByte)); },
              Fails(kOverQuota, "--max-memory"));
  EXPECT_THAT(
      [&] {
        session_.Download(session_.Empty({1}, kByte, {kDLVulkan, 0}));
      },
      Fails(kUnsupported, "no device"));
  EXPECT_EQ(echo_(std::vector<int>(200'000)).As<List>().size(), 200'000);
}

TEST_F(Sessions, StridedTensorsGoBothWays) {
  Tensor matrix = Tensor::Of<float>({2, 3}, {0, 1, 2, 3, 4, 5});
  Shape shape = {3, 2};
  Shape strides = {-1, 3};  // Transposed, and upside down.
  const Tensor view = Tensor::Wrap(
      {matrix.data(), kCpu, 2, kFloat32, shape.data(), strides.data(), 2 * sizeof(float)});
  EXPECT_THAT(ValuesOf(session_.Download(echo_(view))), ElementsAre(2, 5, 1, 4, 0, 3));
  session_.Copy(session_.Upload(Tensor::Of<float>(shape, {1, 2, 3, 4, 5, 6})), view);
  EXPECT_THAT(ValuesOf(matrix), ElementsAre(5, 3, 1, 6, 4, 2));
  EXPECT_THAT(ValuesOf(session_.Download(module_["strided_view"]())), ElementsAre(0, 2, 4));
}

TEST_F(Sessions, TheCallerMayChangeItsBufferOnceAnUploadReturns) {
  progress_.clear();
  constexpr int64_t kChunk = wire::kChunkSize;
  for (const int64_t size : {int64_t{10}, 3 * kChunk}) {
    const Tensor local = RandomTensor({size}, kByte);
    session_.Submit(module_["sleep_ms"], 20);
    const Tensor remote = session_.Upload(local);
    std::memset(local.data(), 0xff, size);
    EXPECT_TRUE(Equal(session_.Download(remote), RandomTensor({size}, kByte)));
  }
  // A lane cuts the download's chunks in two.
  std::erase_if(progress_, [](uint64_t bytes) { return bytes % kChunk != 0; });
  EXPECT_THAT(progress_,
              ElementsAre(kChunk, 2 * kChunk, 3 * kChunk, kChunk, 2 * kChunk, 3 * kChunk));
}

TEST(Uploads, OneThatNeverWaitsLongForAChunkCanBeInterrupted) {
  constexpr int64_t kChunks = 200;
  int64_t reports = 0;
  bool asked = false;
  Session session =
      StartSession({.on_progress =
                        [&](uint64_t, uint64_t) {
                          ++reports;
                          std::this_thread::sleep_for(std::chrono::milliseconds(10));
                        },
                    .interrupted = [&] { return reports > 0 && !std::exchange(asked, true); }});
  const Tensor remote = session.Upload(RandomTensor({kChunks * int64_t{wire::kChunkSize}}, kByte));
  EXPECT_LT(reports, kChunks);
  EXPECT_THAT([&] { session.Download(remote); }, Fails(kCancelled, "cancelled by the client"));
}

TEST_F(Sessions, CopiesKeepTheirOrderAmongCalls) {
  const Tensor remote = session_.Full({2}, Floats({1}));
  const Future first = session_.Submit(module_["sum"], remote);
  session_.Copy(Floats({5, 6}), remote);
  EXPECT_EQ(module_["sum"](remote).TryAsFloat(), 11);
  EXPECT_EQ(first.Result().TryAsFloat(), 2);
  EXPECT_THAT([&] { session_.Copy(Floats({1}), remote); },
              Fails(kBadArgument, "f32[1] cannot be copied to f32[2]"));
  EXPECT_THAT([&] { session_.Copy(remote, Floats({1})); },
              Fails(kBadArgument, "f32[2] cannot be copied to f32[1]"));
}

TEST_F(Sessions, APipelinedJobUsesResultsBeforeTheyExistAndInheritsErrors) {
  const auto job = [&](const std::filesystem::path& file) {
    const Future size = session_.Submit(session_.SubmitLoad(file)["add"], 1, 2);
    return ValuesOf(session_.Download(session_.Submit(session_.SubmitLoad(file)["ones"], size)));
  };
  EXPECT_THAT(job(TestModule("c_module")), ElementsAre(1, 1, 1));
  ASSERT_TRUE(WriteFile(folder_.path() / "notes.so", "text").ok());
  EXPECT_THAT([&] { job(folder_.path() / "notes.so"); },
              Fails(kBadModule, "notes.so is not a shared library"));
}

TEST_F(Sessions, ASubmittedCallRunsThoughNobodyWaits) {
  std::promise<std::string> printed;
  Session session =
      StartSession({.on_stdout = [&](std::string_view text) { printed.set_value(Cat(text)); }});
  session.Submit(session.Load(TestModule("fixtures"))["print"], "ran", "");
  EXPECT_EQ(printed.get_future().get(), "ran");
}

TEST_F(Sessions, ModulesInCReportErrorsAndANewerAbiIsRefused) {
  const Module module = session_.Load(TestModule("c_module"));
  EXPECT_THAT([&] { module["ones"](0); }, Fails(kRaised, "ones: the size must not be 0"));
  EXPECT_THAT([&] { module["from_the_future"](); }, Fails(kBadModule, "module ABI 2.0"));
  EXPECT_THAT([&] { module["one"](); },
              Fails(kNotFound, "c_module.so has no function 'one'; it has add, from_the_future"));
  EXPECT_EQ(session_.SignatureOf(module["add"]), "(a: i64, b: i64) -> i64");
  EXPECT_THAT(session_.Functions(module), Contains(Field(&FunctionInfo::name, "ones")));
}

TEST_F(Sessions, ASignatureIsCheckedBeforeItIsSent) {
  const Module builtin = session_.Find("builtin");
  const auto echo = [&](const char* signature) {
    return session_.Function(builtin, "echo", {.signature = signature});
  };
  EXPECT_THAT([&] { echo("(\xff)"); }, Fails(kBadArgument, "echo: bad signature: column 2"));
  EXPECT_EQ(echo("(x: float64)  # \xff")(2).TryAsFloat(), 2.0);
}

TEST_F(Sessions, AModuleFindsTheOthersOfItsSession) {
  const PackedFunc call_in = module_["call_in"];
  EXPECT_EQ(call_in("builtin", "echo", 4, 5).TryAsInt(), 4);
  EXPECT_THAT([&] { call_in("c_module.so", "add", 4, 5); }, Fails(kNotFound, "it has builtin"));
  const Module other = session_.Load(TestModule("c_module"));
  EXPECT_EQ(call_in("c_module.so", "add", 4, 5).TryAsInt(), 9);
}

TEST_F(Sessions, AModulesThreadsMayAllocateTensors) {
  EXPECT_EQ(module_["allocate_on_threads"](200).TryAsInt(), 400);
  EXPECT_EQ(session_.GetUsage().tensor_bytes, 0);
}

TEST_F(Sessions, OutputArrivesByTheTimeTheCallReturns) {
  module_["print"]("no newline", "warning\n");
  EXPECT_EQ(out_, "no newline");
  EXPECT_EQ(err_, "warning\n");
  module_["print"](std::string(5'000'000, 'x'), "");
  EXPECT_EQ(out_.size(), 5'000'010);
}

TEST_F(Sessions, FilesArePutListedChangedFetchedLoadedAndRemoved) {
  const std::string text(3'000'000, 'f');
  ASSERT_TRUE(WriteFile(folder_.path() / "sent", text).ok());
  session_.PutFile(folder_.path() / "sent", "data é.bin");
  module_["append_to_file"]("data é.bin", "!");
  EXPECT_THAT(session_.ListFiles(), ElementsAre(testing::FieldsAre("data é.bin", 3'000'001)));
  session_.GetFile("data é.bin", folder_.path() / "fetched");
  EXPECT_TRUE(*ReadFile(folder_.path() / "fetched") == text + "!");

  const uint64_t received = session_.GetUsage().data_bytes;
  session_.PutFile(folder_.path() / "sent", "again");
  EXPECT_EQ(session_.GetUsage().data_bytes, received);
  session_.GetFile("again", folder_.path() / "fetched");
  EXPECT_TRUE(*ReadFile(folder_.path() / "fetched") == text);

  session_.PutFile(TestModule("c_module"), "lib.so");
  EXPECT_EQ(session_.LoadFromFolder("lib.so")["add"](2, 2).TryAsInt(), 4);
  session_.RemoveFile("lib.so");
  EXPECT_THAT([&] { session_.GetFile("lib.so", folder_.path() / "fetched"); }, Fails(kNotFound));
  EXPECT_EQ(std::filesystem::file_size(folder_.path() / "fetched"), text.size());
  for (const char* name : {"", "..", "../x", "/etc/passwd"}) {
    EXPECT_THAT([&] { session_.RemoveFile(name); }, Fails(kBadArgument, "is not a file name"));
  }
}

TEST_F(Sessions, ThreadsShareOneSession) {
  const PackedFunc add = module_["add"];
  const auto work = [&](int64_t thread) {
    for (int64_t i = 0; i < 200; ++i) {
      const Future sum = session_.Submit(add, thread, i);
      EXPECT_EQ(add(sum, 1).TryAsInt(), thread + i + 1);
      if (i % 40 != 0) continue;
      const Tensor local = RandomTensor({(thread << 18) + i}, kByte);
      EXPECT_TRUE(Equal(session_.Download(echo_(local)), local));
    }
  };
  std::vector<std::jthread> threads;
  for (int64_t thread = 1; thread <= 4; ++thread) threads.emplace_back(work, thread);
}

TEST(Connecting, ABadOrDeadAddressIsNamed) {
  EXPECT_THAT([] { Session::Connect("http://board"); }, Fails(kBadArgument, "write HOST:PORT"));
  EXPECT_THAT([] { Session::Connect("board:70000"); }, Fails(kBadArgument, "0 to 65535"));
  const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  const std::string address = "unix:" + (folder.path() / "nobody").string();
  EXPECT_THAT([&] { Session::Connect(address).Info(); },
              Fails(kUnavailable, "cannot reach a server at " + address));
}

}  // namespace
}  // namespace farcall
