#include "client/workload/sides.h"

#include <algorithm>
#include <span>

#include "client/compile/compile.h"
#include "client/workload/refuse.h"

namespace farcall {
namespace {

// As on the command line, a random tensor's seed is its position.
std::vector<RetValue> ReadWords(std::span<const std::string> words) {
  std::vector<RetValue> values;
  values.reserve(words.size());
  for (const std::string& word : words)
    values.push_back(Argument::Parse(word).Local(values.size()));
  return values;
}

std::string ArgumentsText(std::vector<std::string> words, const std::vector<RetValue>& arguments) {
  for (const RetValue& argument : arguments) words.push_back(FormatValue(argument));
  return compile::JoinWords({compile::JoinWords(words)});
}

}  // namespace

Step Step::Parse(std::string_view text) {
  const std::vector<std::string> words = ValueOrThrow(compile::SplitWords(std::string(text)));
  if (words.empty()) Refuse("a set-up or tear-down call is written 'NAME ARG...', but is empty");
  const size_t colon = words[0].find(":(");
  return {.function = words[0].substr(0, colon),
          .arguments = ReadWords(std::span(words).subspan(1)),
          .signature = colon == std::string::npos ? "" : words[0].substr(colon + 1)};
}

}  // namespace farcall

namespace farcall::workload {

FunctionOptions OptionsOfSide(Session& session, FunctionOptions options, const Implementation& side,
                              const PackedFunc& first, const OptionNames& names) {
  if (side.signature || !side.arguments.empty()) {
    options.inputs = session.SignatureOf(first);
    if (options.inputs.empty()) {
      Refuse(side.function, " shares the workload's inputs by name, so the workload needs ",
             names.signature);
    }
    options.signature = side.signature.value_or("");
    options.arguments = side.arguments;
    options.setup.clear();
    options.teardown.clear();
  }
  if (side.setup) options.setup = *side.setup;
  if (side.teardown) options.teardown = *side.teardown;
  return options;
}

ModuleSpec WithSteps(ModuleSpec module, const std::string& function,
                     const FunctionOptions& options) {
  const bool is_kernel_template = !options.grid.empty() && function.ends_with('>');
  if (options.setup.empty() && options.teardown.empty() && !is_kernel_template) return module;
  std::vector<std::string>& names = module.build.functions;
  names.push_back(function);
  for (const std::vector<Step>* steps : {&options.setup, &options.teardown}) {
    for (const Step& step : *steps) {
      if (std::ranges::count(names, step.function) == 0) names.push_back(step.function);
    }
  }
  return module;
}

void CheckPlaceholders(const Workload& workload, const OptionNames& names) {
  if (!workload.options.arguments.empty() && workload.options.inputs.empty()) {
    Refuse(names.own_arguments, " takes the place of the workload's arguments, so ", names.inputs,
           " must say what those are");
  }
  for (const Argument& argument : workload.inputs.arguments) {
    if (!argument.is_placeholder() || !workload.options.setup.empty()) continue;
    Refuse("the ", names.argument, " ", FormatValue(argument.Local()), " needs ", names.setup);
  }
}

std::vector<std::string> PreparationFlags(const FunctionOptions& options) {
  std::vector<std::string> flags;
  flags.reserve(options.setup.size() + 1);
  for (const Step& step : options.setup) {
    flags.push_back(Cat("--setup ", ArgumentsText({step.function}, step.arguments)));
  }
  if (!options.arguments.empty()) {
    flags.push_back(Cat("--args ", ArgumentsText({}, options.arguments)));
  }
  return flags;
}

std::vector<RetValue> ParseArguments(std::string_view text) {
  return ReadWords(ValueOrThrow(compile::SplitWords(std::string(text))));
}

}  // namespace farcall::workload
