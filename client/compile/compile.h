// Turns C, C++ and assembly sources and object files into a module for a server's machine.
//
// Objects are cached. So is a link that reads only those and the system's libraries, but no other,
// so a changed library is never missed.
// Any number of threads and processes may compile at once.
#ifndef FARCALL_CLIENT_COMPILE_COMPILE_H_
#define FARCALL_CLIENT_COMPILE_COMPILE_H_

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "client/compile/words.h"
#include "common/posix/file.h"
#include "farcall/session.h"

namespace farcall::compile {

struct Options {
  // One compiler for every language: {"clang"}, {"ccache", "g++"}. If empty, one is picked.
  Command compiler;
  // For compiling and linking both. They follow Farcall's own, and so override them.
  std::vector<std::string> flags;
  std::filesystem::path sysroot;
  bool executable = false;  // Links a program in place of a shared library.
  // For some of the sources: code that is compiled as if it stood at the end of the file.
  std::map<std::filesystem::path, std::string> epilogues;
  // Static and inline functions are kept even if nothing calls them. It needs -O0.
  bool keep_unused = false;
  bool use_cache = true;
  // Fills Library::headers. Every source is then compiled, and none is cached.
  bool lists_headers = false;
  // Of a .cu file: the kernels that will be looked up. A template's instance among them is made.
  std::vector<std::string> kernels;
};

// A shared library, which is removed with this object.
struct Library {
  TemporaryFolder folder;
  // It has the first input's file name, which is then what a session's messages call the module.
  std::filesystem::path path;
  std::vector<Command> commands;  // One for each source, and then the link.
  std::string warnings;           // What the commands printed, now or when they were cached.
  bool cached = false;            // No source had to be compiled.
  std::string compiler;           // Its name and version.
  // What the sources include, but for the system's headers. See Options::lists_headers.
  std::vector<std::filesystem::path> headers;
};

// The file's extension in lower case, with its dot. Letter case means nothing to Farcall, except
// that a .C file is C++ and a .S file is preprocessed, as for any compiler.
std::string ExtensionOf(const std::filesystem::path& file);

// Whether the file's extension is that of a source, an object, an archive or a tar file.
bool NeedsBuilding(const std::filesystem::path& file);

bool IsCxx(const std::filesystem::path& file);
bool IsCOrCxx(const std::filesystem::path& file);

// Fails if `object` is an ELF file for another CPU, which a linker would only call the wrong
// format. Messages call it `input`.
absl::Status CheckMachine(const std::filesystem::path& object, const std::filesystem::path& input,
                          const ServerInfo& server);

// A file's name as a compiler's argument, which it cannot take for a flag.
std::string AsWord(const std::filesystem::path& file);

// `inputs` may have shared libraries too, after the first. If the compiler fails, the error is
// kBadModule and holds its output.
absl::StatusOr<Library> Build(const std::vector<std::filesystem::path>& inputs,
                              const ServerInfo& server, const Options& options = {});

// The same for the server of `session`. A .cu file becomes a cubin, for `gpu` if that is a CUDA
// device and else for cuda:0. A .cl file stays source.
absl::StatusOr<Library> BuildFor(Session& session, const std::vector<std::filesystem::path>& inputs,
                                 const Options& options, DLDevice gpu = kCpu);

// Source that is in no file.
struct SourceText {
  std::string code;
  bool is_cxx = false;
};
absl::StatusOr<Library> BuildText(const SourceText& text, const ServerInfo& server,
                                  Options options);
absl::StatusOr<std::string> Preprocess(const SourceText& text, const ServerInfo& server,
                                       const Options& options);

// Fails, with the server's reason, if it lacks the device. It waits.
absl::Status RequireDevice(Session& session, DLDevice device);

}  // namespace farcall::compile

#endif  // FARCALL_CLIENT_COMPILE_COMPILE_H_
