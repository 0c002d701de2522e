// Values on the command line: ARGs above all, then the other small grammars that users type.
#include "farcall/argument.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/compile/compile.h"
#include "client/workload/sweep.h"
#include "common/credentials/token_list.h"
#include "common/types/tensor_spec.h"
#include "common/wire/address.h"
#include "tests/fuzz/target.h"

namespace farcall::fuzz {
namespace {

// "99999x99999xf32=0" is a fine ARG, but one for the device to fill.
bool IsSmallArgument(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) return true;
  double size = 1;
  for (const absl::string_view word : absl::StrSplit(text.substr(0, equals), 'x')) {
    if (double factor = 0; absl::SimpleAtod(word, &factor)) size *= factor;
  }
  return size <= 4096;
}

bool RunOtherGrammars(const std::string& text) {
  compile::SplitWords(text).IgnoreError();
  wire::Address::Parse(text).IgnoreError();
  ParseDevice(text);
  Catch([&] { workload::Sweep({Dim::Parse(text)}, workload::NamesFor({})); }).IgnoreError();
  return types::ParseSpecs(text).ok() || credentials::ParseTokenList(text).ok();
}

bool RunArgument(std::string_view input) {
  const std::string text(input);
  if (RunOtherGrammars(text)) return true;
  if (text.find('@') != std::string::npos) return false;  // It would open a file.
  const auto argument = Catch([&] { return Argument::Parse(text); });
  if (!argument.ok() || !IsSmallArgument(text)) return argument.ok();

  const RetValue value = argument->Local();
  FormatJson(value);
  const std::string printed = FormatValue(value);
  if (text.starts_with("str:") || printed.find("...") != std::string::npos) return true;
  const auto again = Catch([&] { return FormatValue(Argument::Parse(printed).Local()); });
  Demand(again.ok() && *again == printed, Cat("what is printed reads back: ", printed));
  return true;
}

std::vector<std::string> ArgumentSeeds() {
  return {"-7",
          "0xff",
          "-2.5e3",
          "null",
          "str:text",
          "2x3xf32=1,2,3,4,inf,nan",
          "2x2xi8x4=-128",
          "2x2xu64=[1 2][3 18446744073709551615]",
          "3xbf16=random",
          "2xf8E4M3FN=448,-0.001",
          "c64=1.5-2j",
          "2xbool=true,0",
          "0xf16=",
          R"([{"name": "a", "port": 2, "shape": [1, 4], "type": "int32_t"}])",
          Cat(credentials::kEmptyTokenList, credentials::LineOfTokenList("a", "token", true))};
}

}  // namespace

Target ArgumentTarget() { return {"argument", RunArgument, ArgumentSeeds}; }

}  // namespace farcall::fuzz
