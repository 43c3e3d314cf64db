#include "cli/npy.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <ranges>
#include <string_view>

#include "base/check.h"
#include "base/dtype.h"
#include "base/integer.h"
#include "base/shape.h"

namespace catamount::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;  // After the major and minor version.
/// NumPy's type code for each DType, in enumerator order.
constexpr auto kTypeCodes = MakeNames("f4", "f8", "i8", "i4", "i1", "u1", "b1", "f2", "i2", "u2");
static_assert(kTypeCodes.size() == GetEnumNames(DType{}).size());

std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void CheckHeader(bool condition) { Check<InputError>(condition, "the array's header is damaged"); }

/// Returns the value of `key` in `header`, a Python dict literal, up to the character `end`.
std::string_view FindHeaderField(std::string_view header, std::string_view key, char end) {
  const std::string label = fmt::format("'{}':", key);
  const size_t found = header.find(label);
  CheckHeader(found != std::string_view::npos);
  const size_t start = header.find_first_not_of(" '(", found + label.size());
  const size_t stop = header.find(end, start);
  CheckHeader(stop != std::string_view::npos);
  return header.substr(start, stop - start);
}

DType ParseType(std::string_view description) {
  const auto* code = std::ranges::find(kTypeCodes, description.substr(1));
  Check<InputError>(code != kTypeCodes.end(), "the array has the type '{:.20}'; expected one of {}",
                    description, fmt::join(GetEnumNames(DType{}), ", "));
  return static_cast<DType>(code - kTypeCodes.begin());
}

Shape ParseShape(std::string_view dimensions) {
  Shape shape;
  for (const auto item : std::views::split(dimensions, ',')) {
    const char* digits = std::ranges::find_if(item, [](char c) { return c != ' '; });
    if (digits == item.end()) continue;
    // Python 2 wrote "224L", so what follows the digits is ignored.
    CheckHeader(std::from_chars(digits, item.end(), shape.emplace_back()).ec == std::errc());
  }
  return shape;
}

/// `stored` holds its elements in column-major order.
Tensor ConvertToRowMajor(const Tensor& stored) {
  const Shape& shape = stored.shape();
  Shape strides = GetContiguousStrides({shape.rbegin(), shape.rend()});
  std::ranges::reverse(strides);
  const size_t element_size = SizeOf(stored.dtype());
  Tensor tensor(stored.dtype(), shape);
  Shape index(shape.size());
  for (int64_t i = 0; i < tensor.size(); ++i, AdvanceIndex(index, shape)) {
    std::memcpy(&tensor.bytes()[i * element_size],
                &stored.bytes()[ComputeOffset(index, strides) * element_size], element_size);
  }
  return tensor;
}

void SwapByteOrder(Tensor& tensor) {
  const size_t element_size = SizeOf(tensor.dtype());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    std::ranges::reverse(tensor.bytes().subspan(i * element_size, element_size));
  }
}

}  // namespace

bool IsNpy(std::span<const std::byte> bytes) { return AsText(bytes).starts_with(kMagic); }

Tensor ReadNpy(std::span<const std::byte> bytes) {
  Check<InputError>(IsNpy(bytes), "it is not a NumPy array");
  const auto consume = [&bytes](size_t count) {
    Check<InputError>(count <= bytes.size(), "the array is truncated");
    return std::exchange(bytes, bytes.subspan(count)).first(count);
  };
  const bool is_version_1 = consume(kLengthOffset)[kMagic.size()] == std::byte{1};
  const std::span<const std::byte> length_bytes = consume(is_version_1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string_view header = AsText(consume(length));

  const std::string_view description = FindHeaderField(header, "descr", '\'');
  const DType dtype = ParseType(description);
  const Shape shape = ParseShape(FindHeaderField(header, "shape", ')'));
  // Any nonzero byte means true, so a conversion is needed to get valid bool values.
  Tensor tensor = Tensor::Copy(dtype == DType::kBool ? DType::kUint8 : dtype, shape,
                               consume(CountElements(shape) * SizeOf(dtype)))
                      .ConvertedTo(dtype);
  if (description.starts_with('>')) SwapByteOrder(tensor);
  return FindHeaderField(header, "fortran_order", ',') == "True" ? ConvertToRowMajor(tensor)
                                                                 : tensor;
}

std::string WriteNpy(const Tensor& tensor) {
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   kTypeCodes[static_cast<size_t>(tensor.dtype())],
                                   fmt::join(tensor.shape(), ", "), tensor.rank() == 1 ? "," : "");
  // Spaces and a newline pad the header, so that the data are 64-byte aligned.
  constexpr auto kStart = static_cast<int64_t>(kLengthOffset + 2);
  header.resize(RoundUp(kStart + std::ssize(header) + 1, 64) - kStart, ' ');
  header.back() = '\n';

  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return file.append(header).append(AsText(tensor.bytes()));
}

}  // namespace catamount::cli
