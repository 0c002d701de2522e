// A profile in pprof's format: the message Profile of its profile.proto, compressed with gzip.
#include <zlib.h>

#include <map>

#include "client/profile/formats.h"
#include "client/profile/tables.h"
#include "common/value/status.h"

namespace farcall::profile {
namespace {

// Writes one protobuf message. Linking pprof's own classes could clash with a user's copy of them.
class MessageWriter {
 public:
  MessageWriter& Number(int field, uint64_t value) {
    Varint(field << 3);
    Varint(value);
    return *this;
  }
  MessageWriter& Bytes(int field, const std::string& value) {
    Varint(field << 3 | 2);
    Varint(value.size());
    bytes_ += value;
    return *this;
  }
  MessageWriter& Inner(int field, const MessageWriter& inner) { return Bytes(field, inner.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  void Varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

// The fields of profile.proto's messages.
enum ProfileField {
  kSampleType = 1,
  kSample,
  kMapping,
  kLocation,
  kFunction,
  kStringTable,
  kPeriodType = 11,
  kPeriodLength
};
enum SampleField { kLocationId = 1, kValue, kLabel };
enum MappingField {
  kMappingId = 1,
  kMemoryLimit = 3,
  kFilename = 5,
  kBuildId,
  kHasFunctions,
  kHasFilenames,
  kHasLineNumbers,
  kHasInlineFrames
};
enum LocationField { kOwnId = 1, kInMapping, kAddress, kLine };
enum FunctionField { kFunctionId = 1, kName, kSourceFile = 4 };

class PprofWriter {
 public:
  PprofWriter() {
    Intern("");
    out_.Inner(kSampleType, Pair("samples", "count"))
        .Inner(kSampleType, Pair("cpu", "nanoseconds"));
    out_.Inner(kPeriodType, Pair("cpu", "nanoseconds"));
  }

  // Its samples get the label profile=`title`.
  void Add(const SideProfile& profile, const std::string& title) {
    const uint64_t first_id = locations_ + 1;
    for (const CodeLocation& location : profile.locations) AddLocation(location);
    for (const SampledStack& stack : profile.stacks) {
      MessageWriter sample;
      for (const size_t index : stack.locations) sample.Number(kLocationId, first_id + index);
      sample.Number(kValue, stack.samples).Number(kValue, stack.cpu_ns);
      out_.Inner(kSample, sample.Inner(kLabel, Pair("profile", title)));
    }
    if (profile.period_ns != 0) out_.Number(kPeriodLength, profile.period_ns);
  }

  const std::string& bytes() const { return out_.bytes(); }

 private:
  uint64_t Intern(const std::string& text) {
    const auto [known, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) out_.Bytes(kStringTable, text);
    return known->second;
  }

  // A ValueType, or a Label.
  MessageWriter Pair(const std::string& first, const std::string& second) {
    return MessageWriter().Number(1, Intern(first)).Number(2, Intern(second));
  }

  uint64_t MappingOf(const CodeLocation& location) {
    const auto [known, is_new] =
        mappings_.try_emplace({location.library, location.build_id}, mappings_.size() + 1);
    if (!is_new) return known->second;
    MessageWriter mapping;
    mapping.Number(kMappingId, known->second).Number(kMemoryLimit, UINT32_MAX);
    mapping.Number(kFilename, Intern(location.library)).Number(kBuildId, Intern(location.build_id));
    for (const int has : {kHasFunctions, kHasFilenames, kHasLineNumbers, kHasInlineFrames}) {
      mapping.Number(has, 1);
    }
    out_.Inner(kMapping, mapping);
    return known->second;
  }

  uint64_t FunctionOf(const StackFrame& frame) {
    const auto [known, is_new] =
        functions_.try_emplace({frame.function, frame.file}, functions_.size() + 1);
    if (!is_new) return known->second;
    MessageWriter function;
    function.Number(kFunctionId, known->second).Number(kName, Intern(frame.function));
    out_.Inner(kFunction, function.Number(kSourceFile, Intern(frame.file)));
    return known->second;
  }

  void AddLocation(const CodeLocation& location) {
    MessageWriter own;
    own.Number(kOwnId, ++locations_).Number(kInMapping, MappingOf(location));
    own.Number(kAddress, location.address);
    for (const StackFrame& frame : location.frames) {
      own.Inner(kLine, MessageWriter().Number(1, FunctionOf(frame)).Number(2, frame.line));
    }
    out_.Inner(kLocation, own);
  }

  MessageWriter out_;
  uint64_t locations_ = 0;
  std::map<std::string, uint64_t> strings_;
  std::map<std::pair<std::string, std::string>, uint64_t> mappings_;
  std::map<std::pair<std::string, std::string>, uint64_t> functions_;
};

std::string Gzip(std::string bytes) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream = {};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, 8,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);  // With room for the bound, one call does it all.
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace

std::string ToPprof(std::span<const ProfileResult> results) {
  PprofWriter writer;
  for (const ProfileResult& result : results) {
    for (size_t i = 0; i < result.sides.size(); ++i)
      writer.Add(result.sides[i], TitleOf(result, i));
  }
  return Gzip(writer.bytes());
}

}  // namespace farcall::profile
