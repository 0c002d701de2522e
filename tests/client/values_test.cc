// Each rule of docs/values.md, against one function that is called both here and on a server.
#include <dlfcn.h>

#include <cmath>
#include <limits>
#include <optional>

#include "tests/client/test_session.h"

namespace farcall {
namespace {

using enum ErrorKind;
using testing::ElementsAre;

// The module's exports, in this process.
struct LocalLibrary {
  PackedFunc Find(const std::string& name) const {
    auto* entry = static_cast<FarcallExport*>(dlsym(handle, ("farcall_export_" + name).c_str()));
    return PackedFunc::FromPacked([entry](PackedArgs args) {
      FarcallValue result = FarcallNull();
      const int code = entry->call(entry, args.data(), args.size(), &result);
      return internal::Unguard(code, result);
    });
  }
  static std::vector<std::string> Names() { return {"add"}; }

  void* handle = dlopen(TestModule("fixtures").c_str(), RTLD_NOW);
};

class Values : public testing::TestWithParam<bool> {
 protected:
  static bool remote() { return GetParam(); }

  template <typename... Args>
  RetValue Call(const std::string& name, Args&&... args) {
    return module_[name](std::forward<Args>(args)...);
  }

  std::vector<float> Read(const Tensor& tensor) {
    return ValuesOf(session_ ? session_->Download(tensor) : tensor);
  }

  void ExpectRefused(const std::string& name, const RetValue& argument, const std::string& why) {
    EXPECT_THAT([&] { Call(name, argument); }, Fails(kBadArgument, name + ": argument 0 " + why));
  }

  std::optional<Session> session_ = remote() ? std::optional(StartSession()) : std::nullopt;
  Module module_ = session_ ? session_->Load(TestModule("fixtures")) : Module::From(LocalLibrary());
};

INSTANTIATE_TEST_SUITE_P(, Values, testing::Bool(),
                         [](const auto& test) { return test.param ? "Remote" : "Local"; });

TEST_P(Values, DoubleAcceptsFloatIntAndBool) {
  EXPECT_EQ(Call("as_double", 2.5).TryAsFloat(), 2.5);
  EXPECT_EQ(Call("as_double", -3).TryAsFloat(), -3.0);
  EXPECT_EQ(Call("as_double", true).TryAsFloat(), 1.0);
  EXPECT_TRUE(std::isnan(Call("as_double", NAN).As<double>()));
  ExpectRefused("as_double", "2.5", "must be f64, but is str");
}

TEST_P(Values, IntegersAcceptIntAndBoolWithinRange) {
  for (const char* name : {"as_int64", "as_uint64", "as_int"}) {
    EXPECT_EQ(Call(name, 7).TryAsInt(), 7);
    EXPECT_EQ(Call(name, true).TryAsInt(), 1);
    EXPECT_THAT([&] { Call(name, 7.0); }, Fails(kBadArgument, "but is f64"));
  }
  EXPECT_EQ(Call("as_int64", INT64_MIN).TryAsInt(), INT64_MIN);
  ExpectRefused("as_uint64", -1, "must be u64, but is -1, which is out of range");
  ExpectRefused("as_int", int64_t{1} << 31,
                "must be i32, but is 2147483648, which is out of range");
  EXPECT_EQ(Call("as_uint64", UINT64_MAX).As<uint64_t>(), UINT64_MAX);
  EXPECT_THAT([&] { Call("as_int64", UINT64_MAX); },
              Fails(kBadArgument, "must be i64, but is u64"));
}

TEST_P(Values, BoolAcceptsBoolAndInt) {
  EXPECT_EQ(Call("as_bool", false).TryAsBool(), false);
  EXPECT_EQ(Call("as_bool", 5).TryAsBool(), true);
  ExpectRefused("as_bool", 1.0, "must be bool, but is f64");
}

TEST_P(Values, StringAcceptsStringBytesAndDtype) {
  const std::string binary("\0\xff", 2);
  EXPECT_EQ(Call("as_string", "héllo").As<std::string>(), "héllo");
  EXPECT_EQ(Call("as_string", Bytes{binary}).As<std::string>(), binary);
  EXPECT_EQ(Call("as_string", kFloat32).As<std::string>(), "float32");
  EXPECT_EQ(Call("echo", Bytes{binary}).type_code(), kFarcallBytes);
  ExpectRefused("as_string", 1, "must be str, but is i64");
}

TEST_P(Values, DtypeAcceptsDtypeOrItsName) {
  EXPECT_EQ(Call("as_dtype", kFloat32).type_code(), kFarcallDataType);
  for (const char* name : {"float32", "int8x4", "bfloat16", "bool", "float8_e4m3fn"}) {
    EXPECT_EQ(ToString(Call("as_dtype", name).As<DLDataType>()), name);
  }
  EXPECT_EQ(Call("as_dtype", "int8x4").value().v_type.lanes, 4);
  ExpectRefused("as_dtype", "float33", "must be dtype, but is 'float33', which names none");
}

TEST_P(Values, TensorModuleAndFunctionAcceptTheirOwnKindOrNull) {
  const std::pair<std::string, RetValue> kinds[] = {
      {"as_tensor", Call("iota", 2)}, {"as_module", module_}, {"as_function", module_["add"]}};
  for (const auto& reader : kinds) {
    EXPECT_EQ(Call(reader.first, nullptr).TryAsBool(), false);
    for (const auto& given : kinds) {
      if (&given == &reader) {
        EXPECT_EQ(Call(reader.first, given.second).TryAsBool(), true);
      } else {
        ExpectRefused(reader.first, given.second, "must be");
      }
    }
  }
}

TEST_P(Values, PointersAcceptALocalTensorOrNull) {
  const RetValue tensor = Call("iota", 2);
  const RetValue pointer = Call("make_pointer");
  EXPECT_EQ(Call("as_dltensor", tensor).TryAsInt(), 1);
  EXPECT_EQ(Call("as_dltensor", nullptr).TryAsInt(), -1);
  EXPECT_EQ(Call("as_pointer", tensor).As<std::string>(), "other");
  EXPECT_EQ(Call("as_pointer", nullptr).As<std::string>(), "null");
  EXPECT_EQ(Call("as_pointer", pointer).As<std::string>(), "pointee");
  ExpectRefused("as_dltensor", pointer, "must be tensor, but is ptr");
  if (!remote()) {
    EXPECT_EQ(*pointer.ptr<int>(), 41);
    return;
  }
  EXPECT_THAT([&] { tensor.As<DLTensor*>(); }, Fails(kBadArgument, "no address here"));
  EXPECT_THAT([&] { pointer.As<void*>(); }, Fails(kBadArgument, "no address here"));
}

TEST_P(Values, TryAsTakesTheExactKindOnly) {
  const auto kinds = [&](const RetValue& value) {
    std::vector<FarcallTypeCode> codes;
    for (const RetValue& read : Call("try_as", value).As<List>()) codes.push_back(read.type_code());
    return codes;
  };
  EXPECT_THAT(kinds(true), ElementsAre(kFarcallBool, kFarcallNull, kFarcallNull));
  EXPECT_THAT(kinds(1), ElementsAre(kFarcallNull, kFarcallInt, kFarcallNull));
  EXPECT_THAT(kinds(1.0), ElementsAre(kFarcallNull, kFarcallNull, kFarcallFloat));
  EXPECT_THAT(kinds("1"), testing::Each(kFarcallNull));
}

TEST_P(Values, ACopyDuplicatesAStringAndSharesAnObject) {
  const RetValue text = Call("make_string", 3);
  const RetValue text_copy = text;  // NOLINT(performance-unnecessary-copy-initialization)
  EXPECT_EQ(text_copy.As<std::string>(), "sss");
  EXPECT_NE(text_copy.As<std::string_view>().data(), text.As<std::string_view>().data());

  const RetValue counter = Call("make_counter");
  const RetValue counter_copy = counter;  // NOLINT(performance-unnecessary-copy-initialization)
  EXPECT_EQ(Call("bump", counter).TryAsInt(), 1);
  EXPECT_EQ(Call("bump", counter_copy).TryAsInt(), 2);
  EXPECT_EQ(counter.AsObjectRef<ObjectRef>().type_key(), "test.Counter");
  EXPECT_FALSE(counter.IsObjectRef<Tensor>());
}

TEST_P(Values, AMoveLeavesNullAndASelfMoveKeepsTheValue) {
  RetValue from = Call("iota", 2);
  RetValue to = std::move(from);
  EXPECT_TRUE(from.is_null());  // NOLINT(bugprone-use-after-move)
  RetValue& same = to;
  to = std::move(same);
  EXPECT_THAT(Read(to), ElementsAre(0, 1));
}

TEST_P(Values, AnObjectDiesWithItsLastReference) {
  RetValue counter = Call("make_counter");
  RetValue copy = counter;
  counter = nullptr;
  EXPECT_EQ(Call("live_counters").TryAsInt(), 1);
  copy = nullptr;
  EXPECT_EQ(Call("live_counters").TryAsInt(), 0);
}

TEST_P(Values, OnlyTheLastReferenceMovedLetsTheCalleeReuseTheBuffer) {
  const auto reused = [](const List& result) { return result[1].As<bool>(); };
  Tensor x = Call("iota", 2);
  EXPECT_FALSE(reused(Call("increment", x)));
  EXPECT_FALSE(reused(Call("increment", Tensor(x))));
  Tensor alias = Call("echo", x);
  EXPECT_FALSE(reused(Call("increment", std::move(alias))));
  EXPECT_THAT(Read(x), ElementsAre(0, 1));

  const List result = Call("increment", std::move(x));
  EXPECT_FALSE(x.defined());  // NOLINT(bugprone-use-after-move)
  EXPECT_TRUE(reused(result));
  EXPECT_THAT(Read(result[0]), ElementsAre(1, 2));
}

TEST_P(Values, ATensorThatTheModuleKeepsIsNotUniqueAndStaysWhole) {
  Tensor x = Call("iota", 3);
  Call("stash", x);
  EXPECT_EQ(Call("is_unique", std::move(x)).TryAsBool(), false);
  Call("increment", Floats({7, 7, 7}));
  EXPECT_THAT(Read(Call("stash", nullptr)), ElementsAre(0, 1, 2));
}

TEST_P(Values, AMovedObjectIsFreedWhenTheCallFails) {
  RetValue counter = Call("make_counter");
  EXPECT_THAT([&] { Call("fail", std::move(counter)); }, Fails(kRaised, "as asked"));
  EXPECT_EQ(Call("live_counters").TryAsInt(), 0);
}

TEST_P(Values, OwnershipPassesThroughCWithNoChangeOfCount) {
  RetValue counter = Call("make_counter");
  FarcallValue raw;
  counter.MoveToCHost(&raw);
  EXPECT_TRUE(counter.is_null());
  EXPECT_EQ(raw.value.v_object->ref_count, 1);
  EXPECT_EQ(Call("live_counters").TryAsInt(), 1);
  EXPECT_EQ(Call("is_unique", RetValue::MoveFromCHost(raw)).TryAsBool(), true);
  EXPECT_EQ(Call("live_counters").TryAsInt(), 0);
}

TEST_P(Values, ListsAndMapsNestAndHoldObjects) {
  const Map nested = Call("echo", Call("make_nested"));
  const List items = nested["items"];
  EXPECT_EQ(nested["name"].As<std::string>(), "nest");
  EXPECT_EQ(items[0].TryAsInt(), 1);
  EXPECT_THAT(Read(items[1]), ElementsAre(0, 1, 2));
  EXPECT_EQ(Call("bump", items[2]).TryAsInt(), 1);
  EXPECT_EQ(nested.find("absent"), nullptr);

  const std::map<std::string, std::vector<double>> plain = {{"a", {1.5, 2}}, {"", {}}};
  EXPECT_EQ((Call("echo", plain).As<std::map<std::string, std::vector<double>>>()), plain);
  EXPECT_TRUE(Call("echo", List::Tuple({1})).As<List>().is_tuple());
}

TEST_P(Values, FunctionsAndModulesAreValues) {
  const TypedFunc<int64_t(int64_t)> add_five = Call("make_adder", 5).As<PackedFunc>();
  EXPECT_EQ(add_five(1), 6);
  EXPECT_EQ(Call("apply", add_five, 10).TryAsInt(), 15);
  const Module made = Call("make_module", module_);
  EXPECT_EQ(made["seven"]().TryAsInt(), 7);
  EXPECT_EQ(made["add"](1, 2).TryAsInt(), 3);
  EXPECT_THAT([&] { made["absent"](); }, Fails(kNotFound, "absent"));
}

TEST_P(Values, ATypedFunctionNamesABadArgument) {
  EXPECT_THAT([&] { Call("add", 1, "two"); },
              Fails(kBadArgument, "add: argument 1 must be i64, but is str"));
  EXPECT_THAT([&] { Call("add", 1); },
              Fails(kBadArgument, "add: takes 2 arguments (i64, i64), but was given 1"));
}

}  // namespace
}  // namespace farcall
