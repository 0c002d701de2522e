// Workloads and results in C++. tests/client/one_job shows that they agree with the command line.
#include "farcall/workload.h"

#include "tests/client/test_session.h"

namespace farcall {
namespace {

using testing::ElementsAre;

Record Compared(Interval ci, bool withheld = false) {
  const RecordSide side = {.module = "k.c", .function = "f", .result = {.samples_ns = {1}}};
  return {.sides = {side, side}, .comparison = Comparison{.ci = ci, .verdict_withheld = withheld}};
}

TEST(Gate, PassesOnlyWhatIsSurelyWithinTheLimit) {
  using enum GateResult::Status;
  const auto status = [](const std::vector<Record>& records) { return Gate(records, 0.03).status; };
  EXPECT_EQ(status({Compared({0.9, 1.02})}), kPassed);
  EXPECT_EQ(status({Compared({1.02, 1.04})}), kCannotTell);
  EXPECT_EQ(status({Compared({0.9, 1.02}, /*withheld=*/true)}), kCannotTell);
  EXPECT_EQ(status({Compared({1.04, 1.1}), Compared({1.02, 1.04}), Compared({1, 1})}), kSlower);

  Record lone = Compared({});
  lone.comparison.reset();
  EXPECT_THAT([&] { status({lone}); }, Fails(ErrorKind::kBadArgument, "needs one side"));
  lone.sides.pop_back();
  EXPECT_THAT([&] { status({lone}); }, Fails(ErrorKind::kBadArgument, "needs comparisons"));
  EXPECT_THAT([&] { status({}); }, Fails(ErrorKind::kBadArgument, "no results"));
}

TEST(Workloads, AreRefusedWithoutAServerInTheWordsOfTheirOwnFields) {
  Workload job = {
      .module = {"builtin"}, .function = "echo", .inputs = {.dims = {{"n", 1}, {"n", 2}}}};
  EXPECT_THAT([&] { Validate(job); }, Fails(ErrorKind::kBadArgument, "dims: n is given twice"));
  job.inputs.dims = {{"T", "f16,f32"}};
  EXPECT_THAT([&] { Validate(job, {.name_flags = true}); },
              Fails(ErrorKind::kBadArgument, "--dim T: only sizes can be swept"));
  EXPECT_THAT([&] { Validate({}); }, Fails(ErrorKind::kBadArgument, "needs the names"));
}

TEST(Workloads, ACallTakesValuesAndRecipesAndShowsAWrongResultBeforeItThrows) {
  Session session = StartSession();
  Workload sum = {.module = {TestModule("fixtures")},
                  .function = "sum",
                  .inputs = {.arguments = {Argument::Full({4}, Floats({2}))}},
                  .check = {.expect = {8.0}}};
  EXPECT_EQ(Call(session, sum).value.TryAsFloat(), 8);

  sum.inputs.arguments = {session.Upload(Floats({1, 2}))};
  std::string seen;
  const RunOptions run = {
      .on_result = [&](const CallResult& got) { seen = FormatValue(got.value); }};
  EXPECT_THAT([&] { Call(session, sum, run); }, Fails(ErrorKind::kWrongResult));
  EXPECT_EQ(seen, "3.0");
}

TEST(Workloads, LoadBuildsSourceAndPassesOnTheCompilersWarnings) {
  std::string printed;
  Session session = StartSession({.on_stderr = [&](std::string_view text) { printed += text; }});
  const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  const std::filesystem::path source = folder.path() / "k.c";
  ThrowIfError(WriteFile(source, "#warning look here\nlong f(void) { return N; }\n"));
  const Module module = session.Load(source, {.flags = {"-DN=5"}});
  EXPECT_EQ(session.Function(module, "f", {.signature = "() -> i64"})().TryAsInt(), 5);
  EXPECT_THAT(printed, testing::HasSubstr("look here"));
  EXPECT_THAT([&] { session.Load(TestModule("fixtures"), {.flags = {"-O0"}}); },
              Fails(ErrorKind::kBadArgument, "is not source"));
}

TEST(Workloads, SavedValuesReadBack) {
  const TemporaryFolder folder = ValueOrThrow(TemporaryFolder::Create());
  SaveValue(folder.path() / "x.NPY", Floats({1, 2}));
  EXPECT_THAT(ValuesOf(ReadNpy(folder.path() / "x.NPY")), ElementsAre(1, 2));
  EXPECT_THAT([&] { SaveValue(folder.path() / "x.txt", RetValue(1)); },
              Fails(ErrorKind::kBadArgument, "must end in .npy"));
}

}  // namespace
}  // namespace farcall
