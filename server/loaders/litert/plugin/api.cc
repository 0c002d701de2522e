#include "server/loaders/litert/plugin/api.h"

#include <dlfcn.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/value/status.h"
#include "server/plugin/runtime_library.h"

namespace farcall::server::litert {
namespace {

// LiteRT has changed prototypes and option keys between releases, and ignores a key that it does
// not know. This is the ABI of ai-edge-litert 2.4.1.
constexpr int kAbiMajor = 1;
constexpr int kLeastAbiMinor = 7;
constexpr const char* kUpgrade = "; install ai-edge-litert 2.4.1, or a later one with that ABI";
constexpr size_t kLongestTranscript = 64 << 10;

constexpr std::pair<std::string_view, int> kElementCodes[] = {
    {"f32", 1},   {"i32", 2},  {"u8", 3},   {"i64", 4},  {"bool", 6},
    {"i16", 7},   {"c64", 8},  {"i8", 9},   {"f16", 10}, {"f64", 11},
    {"c128", 12}, {"u64", 13}, {"u32", 16}, {"u16", 17}, {"bf16", 19}};

std::mutex transcript_mutex;
std::string transcript_text;

FILE* OpenTranscript() {
  const auto append = [](void*, const char* data, size_t size) {
    if (transcript_text.size() < kLongestTranscript) transcript_text.append(data, size);
    return static_cast<ssize_t>(size);
  };
  FILE* stream = fopencookie(nullptr, "w", {.write = append});
  if (stream == nullptr) throw std::bad_alloc();
  setbuf(stream, nullptr);
  return stream;
}

FILE* TranscriptStream() {
  static FILE* const stream = OpenTranscript();
  return stream;
}

void CheckAbi(Api& api) {
  const char* version = "";
  api.GetRuntimeAbiVersion(&version);
  api.version = version;
  const std::vector<std::string> parts = absl::StrSplit(api.version, '.');
  int minor = 0;
  if (parts.size() > 1 && parts[0] == Cat(kAbiMajor) && absl::SimpleAtoi(parts[1], &minor) &&
      minor >= kLeastAbiMinor) {
    return;
  }
  throw Error(ErrorKind::kUnsupported,
              Cat("the server's libLiteRt.so has ABI ", api.version, ", but Farcall needs ",
                  kAbiMajor, ".", kLeastAbiMinor, kUpgrade));
}

Api OpenApi() {
  const RuntimeLibrary library = RuntimeLibrary::Open("libLiteRt.so", RTLD_LOCAL);
  if (library.handle == nullptr) {
    throw Error(ErrorKind::kUnsupported, library.Advice("ai-edge-litert", "ai_edge_litert"));
  }
  const auto resolve = [&]<typename Function>(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(library.handle, name));
    if (function != nullptr) return;
    throw Error(ErrorKind::kUnsupported, Cat("the server's libLiteRt.so lacks ", name, kUpgrade));
  };
  Api api;
#define FARCALL_LITERT_RESOLVE(result, name, ...) resolve("LiteRt" #name, api.name);
  FARCALL_LITERT_ENTRY_POINTS(FARCALL_LITERT_RESOLVE)
#undef FARCALL_LITERT_RESOLVE
  CheckAbi(api);
  const Transcript transcript;
  transcript.Check(api.CreateEnvironment(0, nullptr, &api.environment), ErrorKind::kUnsupported,
                   "start");
  return api;
}

}  // namespace

const Api& LiteRt() {
  // Never destroyed: models may be released while the process exits.
  static const Api* const api = new Api(OpenApi());
  return *api;
}

Layout LayoutOf(const Shape& shape) {
  if (shape.size() > kMaxRank || std::ranges::any_of(shape, [](auto n) { return n > INT32_MAX; })) {
    throw Error(ErrorKind::kUnsupported,
                Cat("LiteRT takes up to ", kMaxRank, " axes of 32-bit sizes, not the shape [",
                    absl::StrJoin(shape, ","), "]"));
  }
  Layout layout = {static_cast<unsigned>(shape.size())};
  std::ranges::copy(shape, layout.sizes);
  return layout;
}

BufferType TypeOf(const Buffer& buffer) {
  if (buffer.string_shape) return {kStringElement, LayoutOf(*buffer.string_shape)};
  const Tensor& tensor = buffer.tensor;
  const std::string dtype = internal::ShortName(tensor.dtype());
  for (const auto& [name, code] : kElementCodes) {
    if (name == dtype) return {code, LayoutOf(tensor.shape())};
  }
  throw Error(ErrorKind::kUnsupported, Cat("LiteRT cannot take or return ", dtype));
}

// Only the stream is replaced. Descriptor 2 stays, for the worker's crash report.
Transcript::Transcript()
    : lock_(transcript_mutex), real_stderr_(std::exchange(stderr, TranscriptStream())) {}

Transcript::~Transcript() {
  stderr = real_stderr_;
  transcript_text.clear();
}

void Transcript::Check(Status status, ErrorKind kind, const char* what) const {
  if (status == 0) return;
  std::vector<absl::string_view> causes;
  for (absl::string_view line : absl::StrSplit(transcript_text, '\n')) {
    if (!absl::ConsumePrefix(&line, "ERROR: ")) continue;
    // "[file.cc:27] "
    if (absl::StartsWith(line, "[")) line.remove_prefix(line.find(']') + 1);
    line = absl::StripSuffix(absl::StripAsciiWhitespace(line), ".");
    if (!line.empty() && std::ranges::count(causes, line) == 0) causes.push_back(line);
  }
  std::string text = causes.empty() ? Cat("its status is ", status) : absl::StrJoin(causes, "; ");
  // It has names from the model's file.
  std::ranges::replace_if(text, absl::ascii_iscntrl, '?');
  throw Error(kind, Cat("LiteRT cannot ", what, ": ", text));
}

}  // namespace farcall::server::litert
