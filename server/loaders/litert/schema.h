// The facts of the two file formats: the ids of their tables' fields, and their codes.
#ifndef FARCALL_SERVER_LOADERS_LITERT_SCHEMA_H_
#define FARCALL_SERVER_LOADERS_LITERT_SCHEMA_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace farcall::server::litert {

enum class Format { kTflite, kCircle };

// Bytes 4 to 7 of a file.
inline constexpr std::string_view kTfliteIdentifier = "TFL3";
inline constexpr std::string_view kCircleIdentifier = "CIR0";
// Circle's is 0.
inline constexpr uint32_t kTfliteVersion = 3;

// A field is the same in both formats, unless its name has one of them.
struct ModelField {
  enum { kVersion, kOpcodes, kSubgraphs, kDescription, kBuffers, kMetadata = 6, kSignatures };
};
struct SubgraphField {
  enum { kTensors, kInputs, kOutputs, kOperators, kName, kCircleChannelsFirst };
};
struct TensorField {
  enum { kShape, kDtype, kBuffer, kName, kQuantization, kIsVariable, kSparsity, kShapeSignature };
  enum { kHasRank = 8, kVariants, kTfliteExternalBuffer, kCircleCompression = 10 };
};
struct QuantizationField {
  enum { kScale = 2, kZeroPoint, kDetailsType, kDetails, kAxis };
  enum { kCircleMxAxis };  // Of the details.
};
struct OperatorField {
  enum { kOpcode, kInputs, kOutputs, kOptionsType, kOptions, kCustomOptions };
  enum { kMutatedInputs = 7, kIntermediates, kLargeOptionsOffset };
};
struct FullyConnectedField {
  enum { kWeightsFormat = 1 };
};
struct GatherField {
  enum { kAxis };
};
struct ShapeField {
  enum { kDtype };
};
struct OpcodeField {
  enum { kSmallCode, kCustomName, kVersion, kCode };
};
struct BufferField {
  enum { kData, kOffset, kSize };
};
struct MetadataField {
  enum { kName, kBuffer };
};
struct SignatureField {
  enum { kInputs, kOutputs, kKey, kSubgraph = 4 };
  enum { kTensorName, kTensor };  // Of each input and output.
};

// The operators that Farcall must know by more than their names.
struct OperatorCode {
  enum : int32_t {
    kConcatenation = 2,
    kDequantize = 6,
    kFullyConnected = 9,
    kReshape = 22,
    kCall = 31,
    kCustom = 32,
    kGather = 36,
    kShape = 77,
    kQuantize = 114,
    kIf = 118,
    kWhile = 119,
    kDensify = 124,
    kSeeLargeCode = 127,  // In the 8-bit field.
    kCallOnce = 129,
    kFirstStableHlo = 162,
  };
};

inline constexpr uint8_t kShapeOptionsType = 55;
inline constexpr int8_t kFloat32Dtype = 0;
inline constexpr int8_t kLastSharedDtype = 18;
inline constexpr int8_t kCircleShuffledFloatWeights = 127;

// "CONV_2D"; "float32", "mxfp4". A code that this program does not know is named by its number.
std::string OperatorName(Format format, int32_t code);
std::string DtypeName(Format format, int8_t code);
// TFLite's code for a name that DtypeName gave.
int8_t DtypeCode(const std::string& name);

}  // namespace farcall::server::litert

#endif  // FARCALL_SERVER_LOADERS_LITERT_SCHEMA_H_
