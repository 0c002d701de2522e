// ReadSuite of farcall/suite.h. It is the only file that includes toml++.
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "client/compile/compile.h"
#include "client/suite/flag_paths.h"
#include "client/workload/load.h"
#include "client/workload/refuse.h"
#include "client/workload/sweep.h"
#include "common/posix/file.h"
#include "common/types/signature.h"
#include "farcall/suite.h"

namespace farcall::suite {
namespace {

using Node = toml::node;
using Texts = std::vector<std::string>;

constexpr size_t kLargestFile = 1 << 20;
// toml++ recurses for each part of a dotted key.
constexpr size_t kLongestLine = 20'000;
// Two runs' intervals together must fit inside a gate of a few percent.
constexpr double kSuitePrecision = 0.0025;

std::string TextOf(const Node& node) {
  if (!node.is_string()) Refuse("it must be text in quotes");
  const std::string& text = node.as_string()->get();
  if (text.find('\0') != std::string::npos) Refuse("it holds a null character");
  return text;
}

// Text, or a number or bool as the command line would spell it.
std::string WordOf(const Node& node) {
  if (node.is_integer()) return Cat(node.as_integer()->get());
  if (node.is_floating_point()) return FormatValue(RetValue(node.as_floating_point()->get()));
  if (node.is_boolean()) return node.as_boolean()->get() ? "true" : "false";
  return TextOf(node);
}

// One value stands for a list of one.
template <typename Read>
auto ListOf(const Node& node, const Read& read) {
  std::vector<decltype(read(node))> items;
  if (!node.is_array()) return decltype(items){read(node)};
  for (const Node& item : *node.as_array()) items.push_back(read(item));
  return items;
}

// A list of words, or text to split as a shell would.
Texts WordsOf(const Node& node) {
  if (!node.is_string()) return ListOf(node, WordOf);
  return ValueOrThrow(compile::SplitWords(TextOf(node)));
}

Texts ExpressionsOf(const Node& node) {
  return node.is_string() ? workload::SplitExpressions(TextOf(node)) : ListOf(node, WordOf);
}

bool BoolOf(const Node& node) {
  if (!node.is_boolean()) Refuse("it must be true or false, with no quotes");
  return node.as_boolean()->get();
}

int CountOf(const Node& node) {
  const int count = node.is_integer() ? node.value<int>().value_or(-1) : -1;
  if (count < 0) Refuse("it must be a whole number, 0 or more, with no quotes");
  return count;
}

double NumberOf(const Node& node) {
  if (!node.is_number()) Refuse("it must be a number, with no quotes");
  return node.value<double>().value_or(NAN);
}

double FractionOf(const Node& node) {
  const std::string text = node.value_or(std::string());
  double percent = 0;
  if (!text.ends_with('%') || !absl::SimpleAtod(text.substr(0, text.size() - 1), &percent) ||
      !std::isfinite(percent) || percent <= 0 || percent >= 100) {
    Refuse("it must be a percentage in quotes, like \"0.5%\"");
  }
  return percent / 100;
}

std::chrono::nanoseconds DurationOf(const Node& node) {
  absl::Duration duration;
  if (!absl::ParseDuration(node.value_or(std::string()), &duration) ||
      duration < absl::ZeroDuration() || duration > absl::Hours(24)) {
    Refuse(R"(it must be a duration in quotes, like "500ms" or "5s", of a day at most)");
  }
  return absl::ToChronoNanoseconds(duration);
}

DLDevice DeviceNamedBy(const Node& node) {
  const std::optional<DLDevice> device = ParseDevice(TextOf(node));
  if (!device) Refuse("'", TextOf(node), "' is not a device like cpu, opencl:0 or cuda:0");
  return *device;
}

// A dim may use the earlier ones, but a TOML table has no order of its own.
std::vector<Dim> DimsOf(const Node& node) {
  if (!node.is_table()) Refuse("it must be a table, like { n = [1024, 4096], k = 16 }");
  std::map<toml::source_position, Dim> by_place;
  for (const auto& [key, value] : *node.as_table()) {
    Dim dim(std::string(key.str()), 0);
    dim.values = ExpressionsOf(value);
    by_place.emplace(key.source().begin, std::move(dim));
  }
  std::vector<Dim> dims;
  dims.reserve(by_place.size());
  for (const auto& entry : by_place) dims.push_back(entry.second);
  return dims;
}

// Reads one file, on the stack of the thread that asked for it.
class SuiteReader {
 public:
  explicit SuiteReader(const std::filesystem::path& file)
      : file_(file.string()), folder_(file.parent_path()) {}

  Suite Read() {
    const toml::table top = Parse();
    Suite suite = {.name = std::filesystem::path(file_).stem().string(), .folder = folder_};
    const toml::array* benchmarks = nullptr;
    Begin(top);
    Take("name", [&](const Node& node) { suite.name = TextOf(node); });
    Take("build", [&](const Node& node) {
      suite.build = ListOf(node, WordsOf);
      if (std::ranges::count(suite.build, Texts()) != 0) Refuse("a command is empty");
    });
    const toml::table* defaults = nullptr;
    Take("defaults", [&](const Node& node) {
      defaults = node.as_table();
      if (defaults == nullptr) Refuse("it must be a table: [defaults]");
    });
    Take("benchmark", [&](const Node& node) {
      if (!node.is_array_of_tables()) Refuse("each is written [[benchmark]], with two brackets");
      benchmarks = node.as_array();
    });
    End();
    if (benchmarks == nullptr) Refuse(file_, " has no [[benchmark]]");
    defaults_ = defaults;
    for (const Node& node : *benchmarks)
      suite.benchmarks.push_back(ReadBenchmark(*node.as_table()));
    return suite;
  }

 private:
  toml::table Parse() const {
    const Mapping mapped = ValueOrThrow(Mapping::OfFile(file_));
    const std::string_view text = mapped.view();
    if (text.size() > kLargestFile) Refuse(file_, ": a suite's file may take 1 MiB at most");
    if (text.find('\0') != std::string_view::npos) {
      Refuse(file_, " has null bytes, as UTF-16 does; save it as UTF-8");
    }
    for (const absl::string_view line : absl::StrSplit(Cat(text), '\n')) {
      if (line.size() > kLongestLine) Refuse(file_, ": a line may take ", kLongestLine, " bytes");
    }
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      const toml::source_position& place = error.source().begin;
      Refuse(file_, ":", place.line, ":", place.column, ": it is not TOML: ", error.description());
    }
  }

  SuiteBenchmark ReadBenchmark(const toml::table& table) {
    SuiteBenchmark benchmark = {.options = {.precision = kSuitePrecision}};
    Workload& job = benchmark.workload;
    Begin(table);
    Take("function", [&](const Node& node) { benchmark.name = job.function = TextOf(node); });
    Take("name", [&](const Node& node) { benchmark.name = TextOf(node); });
    ReadModule(job.module);
    ReadFunction(job);
    ReadInputs(job.inputs);
    ReadCheck(job);
    ReadTiming(benchmark.options);
    End();
    if (job.module.name.empty() || job.function.empty()) {
      Refuse(PlaceOf(table), "a benchmark needs a ", job.function.empty() ? "function" : "module");
    }
    return benchmark;
  }

  void ReadModule(ModuleSpec& module) {
    BuildOptions& build = module.build;
    Take("module", [&](const Node& node) { module.name = ModuleOf(node); });
    Take("sources", [&](const Node& node) {
      build.sources = ListOf(node, [&](const Node& item) { return PathOf(TextOf(item)); });
    });
    Take("headers", [&](const Node& node) {
      build.headers = ListOf(node, [&](const Node& item) { return PathIfHere(TextOf(item)); });
    });
    Take("cflags", [&](const Node& node) {
      build.flags = MapFlagPaths(WordsOf(node), [&](const std::filesystem::path& path, PathUse) {
        return PathIfHere(path);
      });
    });
    Take("cc", [&](const Node& node) {
      build.compiler = WordsOf(node);
      for (std::string& word : build.compiler) {
        if (word.find('/') != std::string::npos) word = PathIfHere(word).string();
      }
    });
    Take("sysroot", [&](const Node& node) { build.sysroot = PathOf(TextOf(node)); });
  }

  void ReadFunction(Workload& job) {
    FunctionOptions& options = job.options;
    const auto step = [&](const Node& node) {
      Texts words = WordsOf(node);
      for (std::string& word : words) word = WithPaths(word);
      return Step::Parse(compile::JoinWords(words));
    };
    Take("setup", [&](const Node& node) { options.setup = ListOf(node, step); });
    Take("teardown", [&](const Node& node) { options.teardown = ListOf(node, step); });
    Take("signature", [&](const Node& node) { options.signature = SignatureOf(node); });
    Take("device", [&](const Node& node) { job.device = DeviceNamedBy(node); });
    Take("grid", [&](const Node& node) { options.grid = ExpressionsOf(node); });
    Take("block", [&](const Node& node) { options.block = ExpressionsOf(node); });
    Take("timeout", [&](const Node& node) { options.timeout = DurationOf(node); });
    Take("outputs", [&](const Node& node) { options.model.outputs = ListOf(node, WordOf); });
    Take("quantize", [&](const Node& node) { options.model.quantize = BoolOf(node); });
    Take("dequantize", [&](const Node& node) { options.model.dequantize = BoolOf(node); });
  }

  void ReadInputs(Inputs& inputs) {
    Take("args", [&](const Node& node) { inputs.arguments = ArgumentsOf(node); });
    Take("dims", [&](const Node& node) { inputs.dims = DimsOf(node); });
    Take("input_specs", [&](const Node& node) { inputs.specs = PathOf(TextOf(node)); });
    Take("seed", [&](const Node& node) { inputs.seed = CountOf(node); });
  }

  void ReadCheck(Workload& job) {
    Check& check = job.check;
    Implementation reference = {{.build = job.module.build}};
    Take("expect", [&](const Node& node) { check.expect = ArgumentsOf(node); });
    Take("reference", [&](const Node& node) { reference.module.name = ModuleOf(node); });
    Take("reference_function", [&](const Node& node) { reference.function = TextOf(node); });
    if (!reference.module.name.empty() || !reference.function.empty()) check.reference = reference;
    Take("reference_on_device",
         [&](const Node& node) { check.reference_on_device = BoolOf(node); });
    Take("skip", [&](const Node& node) { check.skip = ListOf(node, WordOf); });
    Take("lengths", [&](const Node& node) {
      if (!node.is_table()) Refuse(R"(it must be a table, like { dest = "size" })");
      for (const auto& [key, value] : *node.as_table()) {
        check.lengths[std::string(key.str())] = WordOf(value);
      }
    });
    Take("rtol", [&](const Node& node) { check.rtol = NumberOf(node); });
    Take("atol", [&](const Node& node) { check.atol = NumberOf(node); });
  }

  void ReadTiming(BenchOptions& options) {
    Take("flops", [&](const Node& node) { options.flops = WordOf(node); });
    Take("bytes", [&](const Node& node) { options.bytes = WordOf(node); });
    Take("budget", [&](const Node& node) { options.budget = DurationOf(node); });
    Take("warmup", [&](const Node& node) { options.warmup = DurationOf(node); });
    Take("precision", [&](const Node& node) { options.precision = FractionOf(node); });
    Take("margin", [&](const Node& node) { options.margin = FractionOf(node); });
    Take("cold_cache", [&](const Node& node) { options.cold_cache = BoolOf(node); });
    Take("restore", [&](const Node& node) { options.restore = BoolOf(node); });
    Take("vary_inputs", [&](const Node& node) { options.vary_inputs = BoolOf(node); });
    Take("threads", [&](const Node& node) { options.threads = CountOf(node); });
    Take("cpus", [&](const Node& node) { options.cpus = ListOf(node, CountOf); });
  }

  // Paths are from the file's folder.
  std::filesystem::path PathOf(const std::filesystem::path& path) const { return folder_ / path; }

  // The same, unless the compiler is to look for it.
  std::filesystem::path PathIfHere(const std::filesystem::path& path) const {
    std::error_code ignored;
    return !path.empty() && std::filesystem::exists(PathOf(path), ignored) ? PathOf(path) : path;
  }

  std::string ModuleOf(const Node& node) const {
    const std::string name = TextOf(node);
    return workload::IsFileName(name) ? PathOf(name).string() : name;
  }

  std::string SignatureOf(const Node& node) const {
    std::string text = TextOf(node);
    if (text.starts_with('@')) text = ValueOrThrow(Mapping::OfFile(PathOf(text.substr(1)))).view();
    return text.empty() ? text : ValueOrThrow(types::Signature::Parse(text)).text();
  }

  // An ARG names a file as "@x.npy" or "4xf32=@x.bin".
  std::string WithPaths(const std::string& argument) const {
    const size_t at = argument.find('@');
    if (at == std::string::npos || argument.starts_with("str:")) return argument;
    if (at != 0 && argument[at - 1] != '=') return argument;
    return argument.substr(0, at + 1) + PathOf(argument.substr(at + 1)).string();
  }

  std::vector<Argument> ArgumentsOf(const Node& node) const {
    std::vector<Argument> arguments;
    for (const std::string& word : WordsOf(node)) {
      arguments.push_back(Argument::Parse(WithPaths(word)));
    }
    return arguments;
  }

  void Begin(const toml::table& table) {
    table_ = &table;
    known_.clear();
  }

  // Gives `read` the key's value, from the table or else from the defaults, if either has it.
  void Take(const char* key, const std::function<void(const Node&)>& read) {
    known_.insert(key);
    const Node* node = table_->get(key);
    if (node == nullptr && defaults_ != nullptr) node = defaults_->get(key);
    if (node == nullptr) return;
    ThrowIfError(WithContext(Catch([&] { read(*node); }), PlaceOf(*node) + key));
  }

  // Refuses the keys that were not taken, since a misspelt one would change what is measured.
  void End() const {
    for (const toml::table* table : {table_, defaults_}) {
      if (table == nullptr) continue;
      for (const auto& [key, value] : *table) {
        if (known_.contains(std::string(key.str()))) continue;
        Refuse(PlaceOf(value), "there is no key '", key.str(), "' here; there are ",
               absl::StrJoin(known_, ", "));
      }
    }
  }

  std::string PlaceOf(const Node& node) const {
    return Cat(file_, ":", node.source().begin.line, ": ");
  }

  const std::string file_;
  const std::filesystem::path folder_;
  const toml::table* table_ = nullptr;  // The one that is being read.
  const toml::table* defaults_ = nullptr;
  std::set<std::string> known_;  // The keys that it may have.
};

}  // namespace
}  // namespace farcall::suite

namespace farcall {

Suite ReadSuite(const std::filesystem::path& file) { return suite::SuiteReader(file).Read(); }

}  // namespace farcall
