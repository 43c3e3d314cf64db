#include "base/output_guard.h"

#include <string>
#include <string_view>
#include <system_error>

#include "base/byte_reader.h"
#include "base/check.h"
#include "base/file.h"
#include "base/text.h"

namespace catamount {
namespace {

namespace fs = std::filesystem;

/// Returns the name of a ZIP archive's first member, or "" if `prefix` starts no archive.
std::string_view GetFirstZipMember(std::string_view prefix) {
  constexpr size_t kNameLengthOffset = 26;
  constexpr size_t kNameOffset = 30;
  if (!prefix.starts_with("PK\x03\x04") || prefix.size() < kNameOffset) return "";
  ByteReader reader(std::as_bytes(std::span(prefix.substr(kNameLengthOffset))));
  return prefix.substr(kNameOffset, reader.Read<uint16_t>());
}

/// Removes a protobuf varint from the front of `bytes`. Returns 0 at their end.
uint64_t ConsumeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return value;
}

/// ONNX has no magic number, and a SavedModel, a Caffe mean image and raw weights can all start
/// with its first byte. So this checks the wire type of each ModelProto field before the graph.
bool HasOnnxHeader(std::string_view prefix) {
  constexpr uint64_t kIrVersionTag = 0x08;
  constexpr uint64_t kModelVersionTag = 0x28;
  constexpr uint64_t kGraphTag = 0x3a;
  constexpr uint64_t kOpsetTag = 0x42;
  // producer_name, producer_version, domain and doc_string.
  constexpr std::string_view kStringTags = "\x12\x1a\x22\x32";
  const uint64_t first_tag = ConsumeVarint(prefix);
  const uint64_t ir_version = ConsumeVarint(prefix);
  if (first_tag != kIrVersionTag || ir_version == 0) return false;
  while (true) {
    const uint64_t tag = ConsumeVarint(prefix);
    const uint64_t value = ConsumeVarint(prefix);
    if (tag == kGraphTag || tag == kOpsetTag) return value > 0;
    if (tag == kModelVersionTag) continue;
    const bool is_string =
        tag < kGraphTag && kStringTags.find(static_cast<char>(tag)) != std::string_view::npos;
    if (!is_string || value > prefix.size()) return false;
    prefix.remove_prefix(value);
  }
}

/// External data has no header, so the evidence is that the model beside it contains its name.
bool IsReferencedByOnnxModel(const fs::path& path) {
  const fs::path model_path = fs::path(path).replace_extension();
  if (std::error_code missing; !is_regular_file(model_path, missing)) return false;
  return MappedFile(model_path).text().find(path.filename().string()) != std::string_view::npos;
}

/// Returns the description of `format` if the file is not of that format, and otherwise "".
std::string_view FindFormatMismatch(const fs::path& path, OutputFormat format) {
  constexpr size_t kPrefixBytes = size_t{1} << 20;
  const std::string prefix = InputFile(path).ReadPrefix(kPrefixBytes);
  if (prefix.empty()) return "";  // mktemp creates an empty file.
  switch (format) {
    case OutputFormat::kArtifact:
      // catamount.migraphx saves a channels-last program as an artifact inside a ZIP archive.
      return prefix.starts_with(kArtifactMagic) || GetFirstZipMember(prefix) == "nhwc.catm"
                 ? ""
                 : "a Catamount artifact";
    case OutputFormat::kOnnx:
      return HasOnnxHeader(prefix) ? "" : "an ONNX model";
    case OutputFormat::kOnnxData:
      return IsReferencedByOnnxModel(path) ? "" : "the external data of the model being replaced";
    case OutputFormat::kNpz:
      // An archive without members starts with the end of its central directory.
      return GetFirstZipMember(prefix).ends_with(".npy") || prefix.starts_with("PK\x05\x06")
                 ? ""
                 : "a NumPy .npz archive";
    case OutputFormat::kHtml:
      break;
  }
  const std::string text = ToLowerCase(Trim(StripByteOrderMark(prefix)));
  return text.starts_with("<!doctype html") || text.starts_with("<html") ? "" : "an HTML page";
}

}  // namespace

void CheckOutputPath(const fs::path& path, OutputFormat format,
                     std::span<const fs::path> input_paths) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (!fs::exists(status)) return;
  for (const fs::path& input_path : input_paths) {
    if (!fs::equivalent(path, input_path, ignored)) continue;
    Fail<OverwriteError>("writing {} would overwrite the input {}", path.string(),
                         input_path.string());
  }
  Check<FileError>(fs::is_regular_file(status), "cannot write {}: it is not a regular file",
                   path.string());
  const std::string_view expected = FindFormatMismatch(path, format);
  Check<OverwriteError>(expected.empty(),
                        "will not overwrite {}: the existing file is not {}; choose another output "
                        "path, or delete the file first",
                        path.string(), expected);
}

}  // namespace catamount
