#include "formats/mxnet/params.h"

#include <optional>
#include <vector>

#include "base/byte_reader.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/shape.h"

namespace catamount::mxnet {
namespace {

constexpr std::string_view kListMagic{"\x12\x01\0\0\0\0\0\0", 8};

// The oldest record version has no magic number: it starts with the rank, and has 32-bit
// dimensions.
constexpr uint32_t kMagicV1 = 0xF993FAC8;  ///< Adds 64-bit dimensions.
constexpr uint32_t kMagicV2 = 0xF993FAC9;  ///< Adds the storage type.
constexpr uint32_t kMagicV3 = 0xF993FACA;  ///< Rank 0 is a scalar, and rank -1 an empty array.

/// Returns nullopt for an empty NDArray, whose record ends after the rank.
std::optional<Shape> ReadShape(ByteReader<>& reader) {
  const auto magic = reader.Read<uint32_t>();
  const bool is_legacy = magic < kMagicV1 || magic > kMagicV3;
  if (!is_legacy && magic >= kMagicV2) {
    Check(reader.Read<int32_t>() == 0, "sparse arrays are not supported");
  }
  const int64_t rank = is_legacy ? int64_t{magic} : reader.Read<int32_t>();
  if (rank == (magic == kMagicV3 ? -1 : 0)) return std::nullopt;
  Check(rank >= 0 && rank <= kMaxRank, "the rank {} exceeds the limit of {}", rank, kMaxRank);
  Shape shape(rank);
  for (int64_t& length : shape)
    length = is_legacy ? reader.Read<uint32_t>() : reader.Read<int64_t>();
  return shape;
}

std::optional<Tensor> ReadArray(ByteReader<>& reader, const MappedFile& file) {
  const std::optional<Shape> shape = ReadShape(reader);
  if (!shape) return std::nullopt;
  reader.ReadBytes(2 * sizeof(int32_t));  // The type and index of the device that saved it.
  const StoredType type = ToStoredType(reader.Read<int32_t>());
  return DecodeElements(type, *shape,
                        {reader.ReadBytes(CountElements(*shape) * type.size()), file.owner()});
}

std::map<std::string, Tensor> ReadArrays(const MappedFile& file) {
  Check(HasParamsMagic(file.text()), "this is not an MXNet weights file");
  ByteReader reader(file.bytes());
  reader.ReadBytes(kListMagic.size() + sizeof(uint64_t));  // The magic number and a reserved field.
  const auto array_count = reader.Read<uint64_t>();
  std::vector<std::optional<Tensor>> arrays;
  while (arrays.size() < array_count) {
    arrays.push_back(WithErrorContext(fmt::format("array {}", arrays.size()),
                                      [&] { return ReadArray(reader, file); }));
  }
  const auto name_count = reader.Read<uint64_t>();
  Check(name_count == array_count, "the file has {} arrays, but {} names", array_count, name_count);
  std::map<std::string, Tensor> arrays_by_name;
  for (const std::optional<Tensor>& array : arrays) {
    std::string_view name = reader.ReadText(reader.Read<uint64_t>());
    if (name.starts_with("arg:") || name.starts_with("aux:")) name.remove_prefix(4);
    if (array) arrays_by_name[std::string(name)] = *array;
  }
  return arrays_by_name;
}

}  // namespace

bool HasParamsMagic(std::string_view contents) { return contents.starts_with(kListMagic); }

Params ReadParams(const std::filesystem::path& path) {
  const MappedFile file(path);
  return {path, WithErrorContext(path.string(), [&] { return ReadArrays(file); })};
}

StoredType ToStoredType(int64_t type_flag) {
  using enum DType;
  static const std::map<int64_t, StoredType> kTypes = {
      {0, {kFloat32}}, {1, {kFloat64}}, {2, {kFloat32, StoredType::Half::kFloat16}},
      {3, {kUint8}},   {4, {kInt32}},   {5, {kInt8}},
      {6, {kInt64}},   {7, {kBool}},    {12, {kFloat32, StoredType::Half::kBfloat16}},
  };
  const auto found = kTypes.find(type_flag);
  Check(found != kTypes.end(), "MXNet's element type {} is not supported", type_flag);
  return found->second;
}

}  // namespace catamount::mxnet
