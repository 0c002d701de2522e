// What copying, moving and dropping values do on the wire and on the server.
#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "farcall/c_api.h"
#include "tests/client/test_session.h"

extern "C" int UseFarcallFromC(const char* module_path, float* sum);

namespace farcall {
namespace {

using enum ErrorKind;
using testing::ElementsAre;

// What the server has seen since the last look, apart from the look itself.
struct Change {
  int64_t messages = 0;
  int64_t releases = 0;
  int64_t handles = 0;

  bool operator==(const Change&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Change& change) {
    return out << change.messages << " messages, " << change.releases << " releases, "
               << change.handles << " handles";
  }
};

class Ownership : public testing::Test {
 protected:
  Change Look() {
    const Usage before = std::exchange(usage_, session_.GetUsage());
    return {static_cast<int64_t>(usage_.messages - before.messages - 1),
            static_cast<int64_t>(usage_.releases - before.releases),
            static_cast<int64_t>(usage_.handles - before.handles)};
  }

  // A tensor that the last look has already counted.
  Tensor Counted() {
    Tensor tensor = iota_(4);
    Look();
    return tensor;
  }

  Session session_ = StartSession();
  Module module_ = session_.Load(TestModule("fixtures"));
  PackedFunc iota_ = module_["iota"];
  PackedFunc echo_ = module_["echo"];
  PackedFunc is_unique_ = module_["is_unique"];
  PackedFunc fail_ = module_["fail"];
  Usage usage_ = session_.GetUsage();
};

TEST_F(Ownership, CopiesAndMovesSendNothing) {
  RetValue value = Counted();
  RetValue copy = value;
  const RetValue moved = std::move(value);
  copy = nullptr;
  EXPECT_EQ(Look(), Change{});
}

TEST_F(Ownership, TheLastReferenceSendsOneReleaseWithTheNextMessage) {
  Tensor tensor = Counted();
  tensor = Tensor();
  EXPECT_EQ(Look(), (Change{.releases = 1, .handles = -1}));
  EXPECT_EQ(usage_.tensor_bytes, 0);
}

TEST_F(Ownership, DroppingNeverWaitsForABusyServer) {
  Tensor tensor = Counted();
  const Future sleeping = session_.Submit(module_["sleep_ms"], 600'000);
  tensor = Tensor();
  session_.Cancel();
  EXPECT_THAT([&] { sleeping.Result(); }, Fails(kCancelled));
}

TEST_F(Ownership, AWaitingCallWithAPlainResultIsOneMessageAndLeavesNothing) {
  EXPECT_EQ(echo_(3).TryAsInt(), 3);
  EXPECT_EQ(Look(), Change{.messages = 1});
}

TEST_F(Ownership, NoReleaseFollowsAMoveWhetherTheCallSucceedsFailsOrIsSkipped) {
  EXPECT_EQ(is_unique_(Counted()).TryAsBool(), true);
  EXPECT_EQ(Look(), (Change{.messages = 1, .handles = -1}));

  EXPECT_THAT([&] { fail_(Counted()); }, Fails(kRaised));
  EXPECT_EQ(Look(), (Change{.messages = 1, .handles = -1}));

  const Future failed = session_.Submit(fail_);
  EXPECT_THAT([&] { echo_(failed, Counted()); }, Fails(kRaised, "fail: as asked"));
  EXPECT_EQ(Look(), (Change{.messages = 1, .handles = -1}));
  EXPECT_EQ(usage_.tensor_bytes, 0);
}

TEST_F(Ownership, AFutureIsMovedBeforeOrAfterItsResultHasCome) {
  EXPECT_EQ(is_unique_(session_.Submit(iota_, 4)).TryAsBool(), true);
  Future future = session_.Submit(iota_, 4);
  session_.Sync();
  EXPECT_EQ(is_unique_(std::move(future)).TryAsBool(), true);
  EXPECT_EQ(Look().releases, 0);

  future = session_.Submit(iota_, 4);
  const Tensor result = future.Result();
  EXPECT_EQ(is_unique_(std::move(future)).TryAsBool(), false);
  EXPECT_THAT(ValuesOf(session_.Download(result)), ElementsAre(0, 1, 2, 3));
}

TEST_F(Ownership, ThePartsOfAResultThatNobodyAskedForAreReleased) {
  session_.Submit(module_["make_nested"]);
  session_.Sync();
  EXPECT_EQ(Look().handles, 0);
  EXPECT_EQ(module_["live_counters"]().TryAsInt(), 0);
}

TEST_F(Ownership, PassingThroughCSendsNothing) {
  RetValue value = Counted();
  FarcallValue raw;
  value.MoveToCHost(&raw);
  RetValue::MoveFromCHost(raw).MoveToCHost(&raw);
  EXPECT_EQ(Look(), Change{});
  FarcallRelease(&raw);
  EXPECT_EQ(Look(), (Change{.releases = 1, .handles = -1}));
}

TEST_F(Ownership, ACProgramDoesTheMainJob) {
  float sum = 0;
  EXPECT_EQ(UseFarcallFromC(TestModule("fixtures").c_str(), &sum), kFarcallOk);
  EXPECT_EQ(sum, 9);
}

TEST_F(Ownership, MoreReleasesThanOneOperationHoldsAllArrive) {
  std::vector<Tensor> tensors(60'000);
  for (Tensor& tensor : tensors) tensor = session_.Empty({1}, kFloat32);
  EXPECT_EQ(Look().handles, 60'000);
  tensors.clear();
  EXPECT_EQ(Look().handles, -60'000);
}

TEST_F(Ownership, AValueOfAnotherSessionOrOfTheClientIsRefused) {
  Session other = StartSession();
  EXPECT_THAT([&] { echo_(1, other.Upload(Floats({1}))); },
              Fails(kBadArgument, "argument 1: a value (f32[1]) belongs to another session"));
  EXPECT_THAT([&] { echo_(Counted(), PackedFunc::FromTyped([] {})); },
              Fails(kBadArgument, "a value of this process (fn)"));
  EXPECT_EQ(Look(), (Change{.releases = 1, .handles = -1}));
}

TEST_F(Ownership, AValueThatOutlivesItsSessionIsAnErrorToUse) {
  const Tensor tensor = Counted();
  session_.Close();
  EXPECT_THAT([&] { echo_(tensor); }, Fails(kUnavailable, "the session is closed"));
  EXPECT_THAT([&] { session_.Download(tensor); }, Fails(kUnavailable));
  EXPECT_THAT([&] { module_["add"]; }, Fails(kUnavailable));
}

TEST(Lifetimes, TensorFunctionModuleAndSessionAreReleasedInEveryOrder) {
  std::vector<int> order = {0, 1, 2, 3};
  do {
    std::optional<Session> session = StartSession();
    RetValue values[3];
    values[0] = session->Load(TestModule("fixtures"));
    values[1] = values[0].As<Module>()["iota"];
    values[2] = values[1].As<PackedFunc>()(2);
    for (const int which : order) {
      if (which == 3) {
        session.reset();
        continue;
      }
      values[which] = nullptr;
      if (!session) continue;
      if (!values[1].is_null()) {
        EXPECT_EQ(values[1].As<PackedFunc>()(5).As<Tensor>().size(), 5);
      }
      if (!values[2].is_null()) {
        EXPECT_THAT(ValuesOf(session->Download(values[2])), ElementsAre(0, 1));
      }
    }
  } while (std::next_permutation(order.begin(), order.end()));
}

// The model: each variable names a handle, each handle a buffer, and each buffer holds a number.
TEST_F(Ownership, RandomOperationsAgreeWithAModel) {
  struct Variable {
    RetValue value;
    int handle = 0;  // 0 if it is null.
    int buffer = 0;
  };
  const PackedFunc increment = module_["increment"];
  const uint64_t handles_at_start = session_.GetUsage().handles;
  std::vector<Variable> variables(6);
  std::map<int, float> numbers;
  int last = 0;
  const auto distinct = [&](int Variable::*member) {
    std::set<int> seen = {0};
    for (const Variable& variable : variables) seen.insert(variable.*member);
    return seen.size() - 1;
  };

  std::mt19937 random(2026);
  for (int step = 0; step < 3000; ++step) {
    SCOPED_TRACE(step);
    Variable& from = variables[random() % variables.size()];
    Variable& to = variables[random() % variables.size()];
    const int buffer = from.buffer;
    switch (buffer == 0 ? 0 : random() % 8) {
      case 0:
        numbers[++last] = static_cast<float>(step);
        to = {session_.Upload(Floats({numbers[last]})), last, last};
        break;
      case 1:
        to = Variable(from);
        break;
      case 2:
        to = std::exchange(from, {});
        break;
      case 3:
        from = {};
        break;
      case 4:
        to = {echo_(from.value), ++last, buffer};
        break;
      case 5:
        to = {session_.Submit(echo_, std::exchange(from, {}).value), ++last, buffer};
        break;
      case 6:
        EXPECT_THAT([&] { fail_(std::exchange(from, {}).value); }, Fails(kRaised));
        break;
      default: {
        const List result = increment(std::exchange(from, {}).value);
        const bool alone =
            std::none_of(variables.begin(), variables.end(),
                         [&](const Variable& other) { return other.buffer == buffer; });
        ASSERT_EQ(result[1].As<bool>(), alone);
        numbers[++last] = numbers[buffer] + 1;
        to = {result[0], last, last};
      }
    }
    if (random() % 4 != 0) continue;
    const Usage usage = session_.GetUsage();
    ASSERT_EQ(usage.handles - handles_at_start, distinct(&Variable::handle));
    ASSERT_EQ(usage.tensor_bytes, distinct(&Variable::buffer) * sizeof(float));
    if (to.buffer != 0) {
      ASSERT_THAT(ValuesOf(session_.Download(to.value)), ElementsAre(numbers[to.buffer]));
    }
  }
  variables.clear();
  EXPECT_EQ(session_.GetUsage().handles, handles_at_start);
  EXPECT_EQ(session_.GetUsage().tensor_bytes, 0);
}

TEST_F(Ownership, DroppingEverythingLeavesNoHandle) {
  Counted();
  module_ = Module();
  iota_ = echo_ = is_unique_ = fail_ = PackedFunc();
  EXPECT_EQ(session_.GetUsage().handles, 0);
}

}  // namespace
}  // namespace farcall
