// A function that goes wrong costs that one call.
#include <csignal>
#include <future>
#include <mutex>
#include <thread>

#include "tests/client/test_session.h"

namespace farcall {
namespace {

using enum ErrorKind;
using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;

class Faults : public testing::Test {
 protected:
  void ExpectSessionGoesOn() {
    EXPECT_EQ(add_(1, 2).TryAsInt(), 3);
    EXPECT_THAT(ValuesOf(session_.Download(earlier_)), ElementsAre(1, 2, 3));
    EXPECT_EQ(fixtures_["sum"](earlier_).TryAsFloat(), 6);
  }

  // The number in the first line that a function prints, such as "worker 123".
  pid_t AwaitPrintedId() {
    const std::string line = printed_.get_future().get();
    return std::stoi(line.substr(line.find(' ')));
  }

  // A zombie is dead too: whoever adopted it may be slow to reap it.
  static void AwaitDeath(pid_t process) {
    const auto is_alive = [&] {
      return ReadFile(Cat("/proc/", process, "/stat")).value_or(") Z").find(") Z") ==
             std::string::npos;
    };
    while (is_alive()) std::this_thread::sleep_for(5ms);
  }

  std::promise<std::string> printed_;
  std::once_flag first_line_;
  Session session_ = StartSession(
      {.on_stdout =
           [this](std::string_view text) {
             std::call_once(first_line_, [&] { printed_.set_value(std::string(text)); });
           },
       .on_stderr = [](std::string_view) {}});
  Module faults_ = session_.Load(TestModule("faults"));
  Module fixtures_ = session_.Load(TestModule("fixtures"));
  PackedFunc add_ = fixtures_["add"];
  Tensor earlier_ = session_.Upload(Floats({1, 2, 3}));
};

TEST_F(Faults, ThrowingCrashingExitingAndHangingGiveFourClearErrors) {
  EXPECT_THAT([&] { faults_["throws"](); }, Fails(kRaised, "throws: the matrix is singular"));
  ExpectSessionGoesOn();
  EXPECT_THAT([&] { faults_["segfaults"](); },
              AllOf(Fails(kCrashed, "segfaults crashed: SIGSEGV (a null pointer was used)"),
                    Fails(kCrashed, "at WriteTo"), Fails(kCrashed, "about to fall")));
  ExpectSessionGoesOn();
  EXPECT_THAT([&] { faults_["exits"](); }, Fails(kCrashed, "exits crashed: it called exit(3)"));
  ExpectSessionGoesOn();
  EXPECT_THAT([&] { session_.Function(faults_, "hangs", {.timeout = 200ms})(); },
              Fails(kTimedOut, "hangs timed out after 200ms"));
  ExpectSessionGoesOn();
}

TEST_F(Faults, AbortStackOverflowAndOddExceptionsAreExplained) {
  EXPECT_THAT([&] { faults_["aborts"](); }, Fails(kCrashed, "SIGABRT (abort() was called)"));
  EXPECT_THAT([&] { faults_["overflows"](); }, Fails(kCrashed, "SIGSEGV (stack overflow)"));
  EXPECT_THAT([&] { faults_["throws_int"](); }, Fails(kRaised, "not a std::exception"));
  ExpectSessionGoesOn();
}

TEST_F(Faults, ALongErrorArrivesWithItsCause) {
  const std::string whole = "first words " + std::string(1'000'000, 'x') + " last words";
  EXPECT_THAT([&] { faults_["throws_long"](1'000'000); }, Fails(kRaised, whole));
  EXPECT_THAT([&] { faults_["throws_long"](10'000'000); },
              AllOf(Fails(kRaised, "first words"), Fails(kRaised, "bytes left out"),
                    Fails(kRaised, "last words")));
}

TEST_F(Faults, InABatchNothingRunsTwiceAndOnlyDependentCallsAreSkipped) {
  const PackedFunc append = fixtures_["append_to_file"];
  const PackedFunc aborts = faults_["aborts"];
  session_.Submit(fixtures_["sleep_ms"], 50);  // Lets the rest gather into one batch.
  const Future before = session_.Submit(append, "log", "a");
  const Future crash = session_.Submit(aborts);
  const Future independent = session_.Submit(append, "log", "b");
  const Future dependent = session_.Submit(append, "log", crash);
  EXPECT_TRUE(before.Result().is_null());
  EXPECT_THAT([&] { crash.Result(); }, Fails(kCrashed));
  EXPECT_TRUE(independent.Result().is_null());
  EXPECT_THAT([&] { dependent.Result(); }, Fails(kCrashed, "aborts crashed"));

  const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  session_.GetFile("log", folder.path() / "log");
  EXPECT_EQ(*ReadFile(folder.path() / "log"), "ab");
}

TEST_F(Faults, TensorsStayAsTheDeadKernelLeftThem) {
  const PackedFunc count_calls = fixtures_["count_calls"];
  const Tensor returned = fixtures_["iota"](2);
  EXPECT_THAT([&] { faults_["writes_then_aborts"](returned); }, Fails(kCrashed));
  EXPECT_THAT(ValuesOf(session_.Download(returned)), ElementsAre(99, 1));
  EXPECT_EQ(count_calls().TryAsInt(), 1);
}

TEST_F(Faults, ClosuresAndObjectsAreLostAndSaySo) {
  const PackedFunc closure = fixtures_["make_adder"](1);
  const RetValue counter = fixtures_["make_counter"]();
  EXPECT_THAT([&] { faults_["aborts"](); }, Fails(kCrashed));
  EXPECT_THAT([&] { closure(1); }, Fails(kLost, "a returned function was lost"));
  // Making a counter has changed one of the module's variables.
  EXPECT_THAT([&] { fixtures_["bump"](counter); }, Fails(kLost, "make_counter had changed"));
  EXPECT_THAT([&] { session_.Find("builtin")["echo"](counter); },
              Fails(kLost, "the object test.Counter was lost"));
}

TEST_F(Faults, ADeadlineStartsWhenItsOperationDoes) {
  const PackedFunc sleep = session_.Function(fixtures_, "sleep_ms", {.timeout = 2s});
  std::vector<Future> queued(10);
  for (Future& future : queued) future = session_.Submit(sleep, 250);
  for (const Future& future : queued) EXPECT_TRUE(future.Result().is_null());
}

TEST_F(Faults, CancelIsNotStuckBehindAnUpload) {
  const Future hanging = session_.Submit(faults_["hangs"]);
  AwaitPrintedId();
  const Tensor large = Tensor::Empty({32 << 20}, kFloat32);
  auto upload = std::async(std::launch::async, [&] { return session_.Upload(large); });
  EXPECT_EQ(upload.wait_for(200ms), std::future_status::timeout);
  session_.Cancel();
  EXPECT_THAT([&] { hanging.Result(); }, Fails(kCancelled, "hangs: cancelled by the client"));
  EXPECT_THAT([&] { session_.Download(upload.get()); }, Fails(kCancelled));
  ExpectSessionGoesOn();
}

TEST_F(Faults, ClosingTheSessionStopsItsFunctionAndFailsItsWaiters) {
  const PackedFunc hangs = faults_["hangs"];
  auto waiter = std::async(std::launch::async, [&] { hangs(); });
  const pid_t worker = AwaitPrintedId();
  session_.Close();
  EXPECT_THAT([&] { waiter.get(); }, Fails(kUnavailable, "closed"));
  AwaitDeath(worker);
}

TEST_F(Faults, ACrashIsSeenThoughAChildHoldsTheSocketAndTheChildIsKilled) {
  EXPECT_THAT([&] { faults_["forks_then_aborts"](); }, Fails(kCrashed, "SIGABRT"));
  AwaitDeath(AwaitPrintedId());
}

TEST_F(Faults, GarbageInTheChannelHarmsOneCall) {
  for (const int byte : {0x00, 0x01, 0x7f, 0xff}) {
    EXPECT_THAT([&] { faults_["scribbles"](byte); }, Fails(kCrashed));
    ExpectSessionGoesOn();
  }
}

TEST_F(Faults, ALinkInTheSessionsFolderIsNotFollowed) {
  const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  const std::filesystem::path outside = folder.path() / "outside";
  ASSERT_TRUE(WriteFile(outside, "private").ok());
  EXPECT_EQ(faults_["makes_link"](outside.string(), "link").TryAsInt(), 0);
  EXPECT_THAT([&] { session_.GetFile("link", folder.path() / "copy"); },
              Fails(kBadArgument, "not a regular file"));
  session_.PutFile(TestModule("c_module"), "link");
  EXPECT_EQ(*ReadFile(outside), "private");
}

}  // namespace
}  // namespace farcall
