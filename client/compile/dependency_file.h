// Reads what a compiler writes for -MMD.
#ifndef FARCALL_CLIENT_COMPILE_DEPENDENCY_FILE_H_
#define FARCALL_CLIENT_COMPILE_DEPENDENCY_FILE_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace farcall::compile {

// The files after the colon in the first rule of `text`, whose target has no colon.
inline std::vector<std::filesystem::path> ParseDependencies(std::string_view text) {
  std::vector<std::filesystem::path> files;
  std::string name;
  for (size_t i = text.find(':') + 1; i < text.size(); ++i) {
    const std::string_view pair = text.substr(i, 2);
    if (pair == "\\ " || pair == "\\#" || pair == "$$") {
      name += text[++i];
    } else if (pair == "\\\n") {
      ++i;
    } else if (text[i] != ' ' && text[i] != '\n') {
      name += text[i];
    } else {
      if (!name.empty()) files.emplace_back(name);
      name.clear();
      if (text[i] == '\n') break;
    }
  }
  return files;
}

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_DEPENDENCY_FILE_H_
