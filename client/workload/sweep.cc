#include "client/workload/sweep.h"

#include "absl/strings/ascii.h"
#include "client/workload/refuse.h"
#include "common/types/parser.h"

namespace farcall::workload {
namespace {

constexpr size_t kMostPoints = 1000;

void Bind(const Dim& dim, const std::string& text, const OptionNames& names, Point& point) {
  types::Bindings& dims = point.dims;
  if (dims.dimensions.contains(dim.name) || dims.dtypes.contains(dim.name)) {
    Refuse(names.dim, ": ", dim.name, " is given twice");
  }
  const std::string context = Cat(names.dim, " ", dim.name);
  const std::string value(absl::StripAsciiWhitespace(text));
  if (const std::optional<DLDataType> dtype = ParseDataType(value)) {
    if (dim.values.size() > 1) Refuse(context, ": only sizes can be swept, not dtypes");
    dims.dtypes[dim.name] = *dtype;
    return;
  }
  const absl::StatusOr<types::Expr> expr = types::ParseExpr(value);
  ThrowIfError(WithContext(expr.status(), context));
  const absl::StatusOr<int64_t> size = types::Evaluate(*expr, dims.dimensions);
  ThrowIfError(WithContext(size.status(), context));
  dims.dimensions[dim.name] = *size;
  if (dim.values.size() > 1) point.swept[dim.name] = *size;
}

}  // namespace

std::vector<Point> Sweep(const std::vector<Dim>& dims, const OptionNames& names) {
  std::vector<Point> points(1);
  for (const Dim& dim : dims) {
    if (dim.values.empty()) Refuse(names.dim, " ", dim.name, ": it has no value");
    if (points.size() * dim.values.size() > kMostPoints) {
      Refuse(names.dim, ": a sweep may have ", kMostPoints, " points at most");
    }
    for (const Point& point : std::exchange(points, {})) {
      for (const std::string& value : dim.values)
        Bind(dim, value, names, points.emplace_back(point));
    }
  }
  return points;
}

types::Bindings OnlyPoint(const std::vector<Dim>& dims, const OptionNames& names) {
  for (const Dim& dim : dims) {
    if (dim.values.size() <= 1) continue;
    Refuse(names.dim, " ", dim.name, ": give one value; only bench and compare sweep");
  }
  return Sweep(dims, names)[0].dims;
}

std::vector<std::string> SplitExpressions(std::string_view text) {
  std::vector<std::string> parts(1);
  int depth = 0;
  for (const char c : text) {
    depth += (c == '(') - (c == ')');
    if (c == ',' && depth == 0) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

}  // namespace farcall::workload

namespace farcall {

Dim::Dim(std::string name, int64_t size) : name(std::move(name)), values{Cat(size)} {}

Dim::Dim(std::string name, std::initializer_list<int64_t> sizes) : name(std::move(name)) {
  for (const int64_t size : sizes) values.push_back(Cat(size));
}

Dim::Dim(std::string name, std::string_view text)
    : name(std::move(name)), values(workload::SplitExpressions(text)) {}

Dim Dim::Parse(std::string_view text) {
  const size_t equals = text.find('=');
  std::string name(text.substr(0, equals));
  absl::StripAsciiWhitespace(&name);
  if (equals == std::string_view::npos || name.empty()) Refuse("'", text, "' is not like n=4096");
  return {std::move(name), text.substr(equals + 1)};
}

}  // namespace farcall
