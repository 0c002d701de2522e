#include "client/workload/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>

#include "absl/strings/str_join.h"
#include "client/compile/compile.h"
#include "client/workload/npy_strings.h"
#include "client/workload/refuse.h"
#include "common/posix/file.h"
#include "common/value/elements.h"

namespace farcall::workload {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
// NumPy pads its header so that the data begins at a multiple of this.
constexpr size_t kDataAlignment = 64;
constexpr std::pair<char, uint8_t> kKinds[] = {
    {'f', kDLFloat}, {'i', kDLInt}, {'u', kDLUInt}, {'c', kDLComplex}, {'b', internal::kBool}};

// NumPy has no bfloat16, float8 or vector dtypes, and no way to tell a number from an array of rank
// 0. A comment after the header's dict, which NumPy skips, says what such a file was saved from.
constexpr std::string_view kOriginMark = "# farcall-v1 ";
constexpr std::string_view kNumberOrigin = "number";

struct Header {
  DLDataType dtype = {};
  Shape shape;
  bool big_endian = false;
  bool fortran_order = false;
  std::string origin;        // A dtype's name, kNumberOrigin, or empty.
  std::string string_descr;  // In place of `dtype`, for an array of strings.
};

// `descr` is a byte order, a kind and a size in bytes: "<f4".
DLDataType DataTypeOfDescr(std::string_view descr) {
  const std::string_view type = descr.substr(std::min(descr.find_first_not_of("<>|="), size_t{1}));
  const char kind = type.empty() ? '?' : type[0];
  for (const auto& [letter, code] : kKinds) {
    for (const int bytes : {1, 2, 4, 8, 16}) {
      const DLDataType dtype = {code, static_cast<uint8_t>(8 * bytes), 1};
      if (kind == letter && type.substr(1) == Cat(bytes) && internal::FindDataType(dtype)) {
        return dtype;
      }
    }
  }
  if (kind == 'O') Refuse("it is an object array; convert it to numbers or to str with astype");
  if (kind == 'M' || kind == 'm') Refuse("it holds dates or times; convert it with astype('i8')");
  if (type == "f16" || type == "f12" || type == "c32" || type == "c24") {
    Refuse("it holds longdouble, which differs between CPUs; convert it to 64 bits with astype");
  }
  if (kind == 'V' || type == "f1") {
    Refuse("its dtype '", descr, "' does not say what the bytes are, as with bfloat16 and float8; ",
           "write it with tofile('x.bin') and pass it like 2x3xbf16=@x.bin");
  }
  Refuse("its dtype '", descr.substr(0, 32), "' is unknown");
}

// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header Parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    Expect("{");
    Items("}", [&] {
      const std::string_view key = String();
      Expect(":");
      if (key == "descr") {
        if (Take("[")) Refuse("it is a structured array; save each field as an array of its own");
        descr = String();
      } else if (key == "fortran_order") {
        fortran_order = Take("True");
        if (!*fortran_order) Expect("False");
      } else if (key == "shape") {
        shape = Dimensions();
      } else {
        Damaged("it has an unknown key");
      }
    });
    if (!descr || !fortran_order || !shape) Damaged("it lacks descr, fortran_order or shape");
    if (descr->empty()) Damaged("descr is empty");
    if (IsStringDescr(*descr)) {
      return {.shape = *std::move(shape),
              .fortran_order = *fortran_order,
              .string_descr = std::string(*descr)};
    }
    const std::string_view origin =
        Take(kOriginMark) ? rest_.substr(0, rest_.find_first_of(" \r\n")) : "";
    return {DataTypeOfDescr(*descr), *std::move(shape), descr->starts_with('>'), *fortran_order,
            std::string(origin)};
  }

 private:
  [[noreturn]] static void Damaged(std::string_view why) { Refuse("its header is damaged: ", why); }

  void SkipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool Take(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Take(token)) Damaged(Cat("expected ", token));
  }

  template <typename ReadItem>
  void Items(std::string_view close, ReadItem read_item) {
    while (!Take(close)) {
      read_item();
      if (!Take(",")) return Expect(close);
    }
  }

  std::string_view String() {
    const std::string_view quote = Take("\"") ? "\"" : (Expect("'"), "'");
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    Expect(quote);
    return text;
  }

  Shape Dimensions() {
    Shape shape;
    Expect("(");
    Items(")", [&] {
      if (shape.size() == internal::kMaxRank) Damaged("it has more than 64 dimensions");
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      if (error != std::errc()) Damaged("a dimension is not a 64-bit integer");
      rest_.remove_prefix(end - rest_.data());
      Take("L");  // Python 2 wrote 3L.
    });
    return shape;
  }

  std::string_view rest_;
};

// Removes the header from the front of `file`.
Header TakeHeader(std::string_view& file) {
  if (file.starts_with("PK")) {
    Refuse("it is a .npz or other zip archive; rename it to end in .npz");
  }
  if (!kMagic.starts_with(file.substr(0, kMagic.size()))) {
    Refuse("it is not a .npy file; raw bytes need a shape and dtype, like 2x3xf32=@x.bin");
  }
  const auto take = [&](size_t size) {
    if (file.size() < size) Refuse("it is truncated, inside its header");
    return std::exchange(file, file.substr(size)).substr(0, size);
  };
  const int version = static_cast<uint8_t>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) Refuse("it has version ", version, "; only 1 to 3 are known");
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return HeaderParser(take(length)).Parse();
}

// The tensor whose elements are `data`, which `file` keeps in memory.
Tensor FromData(Header header, std::string_view data, std::shared_ptr<void> file) {
  const uint64_t size = internal::CheckedByteSize(header.shape, header.dtype);
  const int ndim = static_cast<int>(header.shape.size());
  DLTensor view = {const_cast<char*>(data.data()), kCpu, ndim, header.dtype, header.shape.data()};
  if (data.size() != size) {
    Refuse(data.size() < size ? "it is truncated: " : "it is too long: ",
           internal::DescribeTensor(view), " takes ", size, " bytes, but it has ", data.size());
  }
  Shape strides(ndim, 1);
  if (header.fortran_order) {
    for (int i = 1; i < ndim; ++i) strides[i] = strides[i - 1] * header.shape[i - 1];
    view.strides = strides.data();
  }
  Tensor mapped = Tensor::Wrap(view, std::move(file));
  const size_t scalar_size = ScalarType(header.dtype).bits / 8;
  const bool aligned = reinterpret_cast<uintptr_t>(data.data()) % scalar_size == 0;
  if (size != 0 && aligned && !header.big_endian && mapped.is_contiguous()) return mapped;

  Tensor copy = Tensor::Empty(header.shape, header.dtype);
  CopyElements(mapped, copy);
  char* bytes = BytesOf(copy).data();
  for (uint64_t i = 0; header.big_endian && i < size; i += scalar_size) {
    std::reverse(bytes + i, bytes + i + scalar_size);
  }
  return copy;
}

// The value that WriteNpy made `stored` from.
RetValue Restore(const Tensor& stored, const std::string& origin) {
  if (origin.empty()) return stored;
  if (origin == kNumberOrigin && stored.ndim() == 0) {
    return NumberIn(stored).value_or(stored);
  }
  if (const std::optional<DLDataType> dtype = ParseDataType(origin)) {
    if (const std::optional<Tensor> tensor = FromNumpyForm(stored, *dtype)) return *tensor;
  }
  Refuse("it holds ", ArgValue(stored).TypeName(),
         ", which is not what its header's comment says; ", "save it again with NumPy");
}

template <typename Parse>
auto Read(const fs::path& path, Parse parse) {
  const auto file = std::make_shared<Mapping>(ValueOrThrow(Mapping::OfFile(path)));
  try {
    return parse(SharedBytes{file->view(), file});
  } catch (const Error& error) {
    Refuse("cannot read ", path.string(), ": ", error.what());
  }
}

std::string DescrOf(DLDataType dtype) {
  const char kind = std::ranges::find(kKinds, dtype.code, &std::pair<char, uint8_t>::second)->first;
  return Cat(dtype.bits == 8 ? "|" : "<", std::string(1, kind), dtype.bits / 8);
}

// Always version 1: with 64 dimensions at most, the header's length fits its 16 bits.
std::string HeaderOf(const Shape& shape, const std::string& descr, std::string_view origin) {
  std::string text = Cat("{'descr': '", descr, "', 'fortran_order': False, 'shape': (",
                         absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  if (!origin.empty()) text += Cat(" ", kOriginMark, origin);
  const size_t prefix = kMagic.size() + 4;
  text.append(kDataAlignment - 1 - (prefix + text.size()) % kDataAlignment, ' ') += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xff),
                                          static_cast<char>(text.size() >> 8)};
  return Cat(kMagic, version_and_length, text);
}

template <typename Format>
void Write(const fs::path& path, Format format) {
  try {
    const NpyContents contents = format();
    OutputFile file = ValueOrThrow(OutputFile::Create(path.parent_path()));
    ThrowIfError(file.Append(contents.header));
    ThrowIfError(file.Append(contents.bytes()));
    ThrowIfError(file.Commit(path));
  } catch (const Error& error) {
    Refuse("cannot save ", path.filename().string(), ": ", error.what());
  }
}

}  // namespace

Tensor ReadNpyArray(const fs::path& path) {
  return Read(path, [](SharedBytes file) {
    Header header = TakeHeader(file.view);
    if (!header.string_descr.empty()) Refuse("it is a string array, and a tensor holds numbers");
    return FromData(std::move(header), file.view, file.owner);
  });
}

Tensor ReadRaw(const fs::path& path, const Shape& shape, DLDataType dtype) {
  return Read(path, [&](const SharedBytes& file) { return TensorOver(file, shape, dtype); });
}

RetValue ParseNpy(const SharedBytes& file) {
  std::string_view data = file.view;
  const Header header = TakeHeader(data);
  if (header.string_descr.empty())
    return Restore(FromData(header, data, file.owner), header.origin);
  return ReadNpyStrings(header.string_descr, header.shape, header.fortran_order, data).ToValue();
}

Tensor TensorOver(const SharedBytes& data, const Shape& shape, DLDataType dtype) {
  return FromData({dtype, shape}, data.view, data.owner);
}

std::optional<RetValue> NumberIn(const Tensor& tensor) {
  const DLDataType dtype = tensor.dtype();
  if (tensor.ndim() != 0 || dtype.lanes != 1 || dtype.code == kDLComplex) return std::nullopt;
  if (tensor.has_dtype(DataTypeOf<int64_t>())) return RetValue(*tensor.data<int64_t>());
  if (tensor.has_dtype(DataTypeOf<uint64_t>())) return RetValue(*tensor.data<uint64_t>());
  if (dtype.code == internal::kBool) return RetValue(BytesOf(tensor)[0] != 0);
  const double number = ReadScalar(dtype, tensor.data(), 0);
  return IsFloat(dtype) ? RetValue(number) : RetValue(static_cast<int64_t>(number));
}

Tensor TensorToSave(ArgValue value) {
  if (value.IsObjectRef<Tensor>()) {
    if (value.As<Tensor>().is_remote()) Refuse("the tensor is on the device; download it");
    return Contiguous(value.As<Tensor>());
  }
  if (const auto flag = value.TryAsBool()) return Tensor::Of<bool>({}, {*flag});
  if (const auto number = value.TryAsInt()) return Tensor::Of<int64_t>({}, {*number});
  if (value.type_code() == kFarcallLargeInt)
    return Tensor::Of<uint64_t>({}, {value.As<uint64_t>()});
  if (value.type_code() == kFarcallComplex) return TensorOf(value.As<Complex>());
  if (const auto number = value.TryAsFloat()) return Tensor::Of<double>({}, {*number});
  Refuse("the result is ", value.TypeName(), ", not a tensor or a number");
}

std::string_view NpyContents::bytes() const { return {BytesOf(data).data(), BytesOf(data).size()}; }

bool NumpyHas(DLDataType dtype) {
  return std::ranges::count(kKinds, dtype.code, &std::pair<char, uint8_t>::second) != 0;
}

std::optional<Tensor> FromNumpyForm(const Tensor& stored, DLDataType dtype) {
  Shape shape = stored.shape();
  if (dtype.lanes != 1) {
    if (shape.empty() || shape.back() != dtype.lanes) return std::nullopt;
    shape.pop_back();
  }
  const DLDataType lane = {dtype.code, dtype.bits, 1};
  if (!internal::Same(stored.dtype(), NumpyHas(dtype) ? lane : DataTypeOf<float>())) {
    return std::nullopt;
  }
  Tensor tensor = Tensor::Empty(shape, dtype);
  if (NumpyHas(dtype)) {
    std::ranges::copy(BytesOf(stored), BytesOf(tensor).begin());
    return tensor;
  }
  const float* wide = stored.data<float>();
  void* narrow = tensor.data();
  for (int64_t i = 0, size = stored.size(); i < size; ++i) {
    WriteScalar(lane, narrow, i, wide[i]);
    const double kept = ReadScalar(lane, narrow, i);
    if (kept != wide[i] && !(std::isnan(kept) && std::isnan(wide[i]))) return std::nullopt;
  }
  return tensor;
}

NpyContents FormatNpy(ArgValue value) {
  if (const std::optional<Strings> strings = Strings::Of(value)) {
    const auto [descr, data] = FormatNpyStrings(*strings);
    return {HeaderOf(strings->shape, descr, ""),
            Tensor::Of<char>({std::ssize(data)}, {data.begin(), data.end()})};
  }
  const Tensor tensor = TensorToSave(value);
  const bool is_plain = NumpyHas(tensor.dtype()) && tensor.dtype().lanes == 1;
  const std::string origin = !value.IsObjectRef<Tensor>() ? std::string(kNumberOrigin)
                             : is_plain                   ? ""
                                                          : ToString(tensor.dtype());
  Shape shape = tensor.shape();
  if (tensor.dtype().lanes != 1) shape.push_back(tensor.dtype().lanes);
  if (NumpyHas(tensor.dtype())) return {HeaderOf(shape, DescrOf(tensor.dtype()), origin), tensor};
  const Tensor wide = Tensor::Empty(shape, DataTypeOf<float>());
  const DLDataType scalar = ScalarType(tensor.dtype());
  const void* from = tensor.data();
  int64_t index = 0;
  std::generate_n(wide.data<float>(), wide.size(),
                  [&] { return static_cast<float>(ReadScalar(scalar, from, index++)); });
  return {HeaderOf(shape, DescrOf(wide.dtype()), origin), wide};
}

void WriteNpy(const fs::path& path, ArgValue value) {
  Write(path, [&] { return FormatNpy(value); });
}

void WriteRaw(const fs::path& path, ArgValue value) {
  Write(path, [&] { return NpyContents{"", TensorToSave(value)}; });
}

}  // namespace farcall::workload

namespace farcall {

RetValue ReadNpy(const std::filesystem::path& path) {
  return workload::Read(path, workload::ParseNpy);
}

void SaveValue(const std::filesystem::path& path, ArgValue value) {
  if (compile::ExtensionOf(path) == ".npy") return workload::WriteNpy(path, value);
  if (compile::ExtensionOf(path) == ".bin") return workload::WriteRaw(path, value);
  Refuse("cannot save ", path.string(), ": the name must end in .npy, or in .bin for raw bytes");
}

}  // namespace farcall
