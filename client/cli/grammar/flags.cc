#include "client/cli/grammar/flags.h"

#include <algorithm>
#include <cmath>

#include "absl/time/time.h"
#include "client/compile/words.h"

namespace farcall::cli {

void RefuseValue(const std::string& text, const char* wanted) {
  throw Error(ErrorKind::kBadArgument, Cat("'", text, "' is not ", wanted));
}

std::chrono::nanoseconds ParseDuration(const std::string& text) {
  absl::Duration duration;
  if (!absl::ParseDuration(text, &duration) || duration < absl::ZeroDuration() ||
      duration > absl::FromChrono(std::chrono::nanoseconds::max())) {
    RefuseValue(text, "a duration like 500ms, 5s or 2m");
  }
  return absl::ToChronoNanoseconds(duration);
}

double ParsePercent(const std::string& text) {
  double percent = -1;
  if (!text.ends_with('%') || !absl::SimpleAtod(text.substr(0, text.size() - 1), &percent) ||
      !std::isfinite(percent) || percent < 0) {
    RefuseValue(text, "a percentage like 3% or 0.5%");
  }
  return percent / 100;
}

DLDevice ReadDevice(const std::string& text) {
  const std::optional<DLDevice> device = ParseDevice(text);
  if (!device) RefuseValue(text, "a device like cpu, opencl:0 or cuda:0");
  return *device;
}

CLI::Option* AddParsed(CLI::App& app, const std::string& name, const std::string& type,
                       const std::string& help, std::function<void(const std::string&)> parse) {
  const auto parse_each = [name, parse = std::move(parse)](const CLI::results_t& texts) {
    for (const std::string& text : texts)
      ThrowIfError(WithContext(Catch([&] { parse(text); }), name));
    return true;
  };
  return app.add_option(name, parse_each, help)->type_name(type);
}

CLI::Option* AddRepeated(CLI::App& app, const std::string& name, const std::string& type,
                         const std::string& help, std::vector<std::string>& values) {
  return AddParsed(app, name, type, help, [&](const std::string& text) { values.push_back(text); })
      ->take_all();
}

CLI::Option* AddWords(CLI::App& app, const std::string& name, const std::string& type,
                      const std::string& help, std::vector<std::string>& words) {
  return AddParsed(app, name, type, help, [&](const std::string& text) {
    std::ranges::move(ValueOrThrow(compile::SplitWords(text)), std::back_inserter(words));
  });
}

void AddFile(CLI::App& app, const std::string& name, const std::string& help,
             std::filesystem::path& file) {
  AddParsed(app, name, "FILE", help, [&](const std::string& text) { file = text; });
}

}  // namespace farcall::cli
