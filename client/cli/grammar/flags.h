// Kinds of flag, and the values that they take. Each Add function stores into its last argument,
// which must outlive the parsing.
#ifndef FARCALL_CLIENT_CLI_GRAMMAR_FLAGS_H_
#define FARCALL_CLIENT_CLI_GRAMMAR_FLAGS_H_

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "absl/strings/numbers.h"
#include "client/cli/options.h"

namespace farcall::cli {

[[noreturn]] void RefuseValue(const std::string& text, const char* wanted);
std::chrono::nanoseconds ParseDuration(const std::string& text);
// "3%" gives 0.03. A bare number could mean either, so it is refused.
double ParsePercent(const std::string& text);
DLDevice ReadDevice(const std::string& text);

// A flag whose text `parse` takes, once for each time that it is given. `parse` throws an Error.
CLI::Option* AddParsed(CLI::App& app, const std::string& name, const std::string& type,
                       const std::string& help, std::function<void(const std::string&)> parse);
// A flag that may be given many times, with one value each time.
CLI::Option* AddRepeated(CLI::App& app, const std::string& name, const std::string& type,
                         const std::string& help, std::vector<std::string>& values);
// A flag whose words add to `words`.
CLI::Option* AddWords(CLI::App& app, const std::string& name, const std::string& type,
                      const std::string& help, std::vector<std::string>& words);
void AddFile(CLI::App& app, const std::string& name, const std::string& help,
             std::filesystem::path& file);

template <typename T>
CLI::Option* AddCount(CLI::App& app, const std::string& name, const std::string& help, T& count) {
  return AddParsed(app, name, "N", help, [&count](const std::string& text) {
    if (!absl::SimpleAtoi(text, &count) || count < 1)
      RefuseValue(text, "a whole number, 1 or more");
  });
}

}  // namespace farcall::cli

#endif  // FARCALL_CLIENT_CLI_GRAMMAR_FLAGS_H_
