#include "image/record_file.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>

#include "base/byte_reader.h"
#include "base/check.h"
#include "base/integer.h"
#include "base/text.h"

namespace catamount {
namespace {

/// Starts each part. If a record's data contains it, the writer omits it and starts a new part.
constexpr std::string_view kRecordMagic = "\x0a\x23\xd7\xce";

/// The label count, one label, and the image's id. Any listed labels follow.
constexpr size_t kRecordHeaderBytes = 24;

struct RecordPart {
  enum Kind : uint8_t { kWhole, kFirst, kMiddle, kLast };

  uint32_t kind;
  uint64_t offset;  ///< Of its data.
  uint32_t size;

  uint64_t end() const { return offset + RoundUp(size, 4); }
};

void CheckRemainingBytes(uint64_t expected, uint64_t found) {
  Check<InputError>(expected <= found,
                    "the data is truncated: expected {} more bytes, but found {}", expected, found);
}

RecordPart ReadRecordPart(const InputFile& file, uint64_t offset) {
  constexpr int kLengthBits = 29;
  std::array<std::byte, 8> buffer{};
  const auto header = std::span(buffer).first(std::min(buffer.size(), file.size() - offset));
  file.Read(offset, header);
  ByteReader<InputError> reader(header);
  Check<InputError>(reader.ReadText(kRecordMagic.size()) == kRecordMagic,
                    "it does not start with RecordIO's magic number");
  const auto word = reader.Read<uint32_t>();
  const RecordPart part = {word >> kLengthBits, offset + buffer.size(),
                           word & ((1U << kLengthBits) - 1)};
  CheckRemainingBytes(part.end() - part.offset, file.size() - part.offset);
  return part;
}

struct RecordContents {
  std::vector<std::byte> prefix;
  uint64_t size = 0;
  uint64_t next_offset = 0;
};

/// Concatenates the parts of the record at `offset`, and keeps about the first `max_bytes`.
RecordContents ReadRecordContents(const InputFile& file, uint64_t offset, size_t max_bytes) {
  RecordContents contents;
  std::vector<std::byte>& prefix = contents.prefix;
  RecordPart part = ReadRecordPart(file, offset);
  Check<InputError>(part.kind <= RecordPart::kFirst, "its first part is missing");
  while (true) {
    if (const size_t start = prefix.size(); start < max_bytes) {
      prefix.resize(std::min(start + part.size, max_bytes));
      file.Read(part.offset, std::span(prefix).subspan(start));
    }
    contents.size += part.size;
    contents.next_offset = part.end();
    if (part.kind == RecordPart::kWhole || part.kind == RecordPart::kLast) return contents;

    part = ReadRecordPart(file, part.end());
    Check<InputError>(part.kind == RecordPart::kMiddle || part.kind == RecordPart::kLast,
                      "its last part is missing");
    if (prefix.size() < max_bytes) {
      std::ranges::copy(std::as_bytes(std::span(kRecordMagic)), std::back_inserter(prefix));
    }
    contents.size += kRecordMagic.size();
  }
}

RecordFile::Record ParseRecord(const RecordContents& contents, uint64_t offset) {
  ByteReader<InputError> reader(contents.prefix);
  const auto listed_labels = reader.Read<uint32_t>();
  RecordFile::Record record{.offset = offset, .label = reader.Read<float>()};
  reader.ReadBytes(2 * sizeof(uint64_t));  // The image's id.
  const uint64_t label_bytes = listed_labels * sizeof(float);
  CheckRemainingBytes(label_bytes, contents.size - kRecordHeaderBytes);
  record.image_bytes = contents.size - kRecordHeaderBytes - label_bytes;
  if (listed_labels > 0) {
    record.label_count = listed_labels;
    record.label = reader.Read<float>();
  }
  return record;
}

}  // namespace

bool RecordFile::IsRecordFile(const std::filesystem::path& path) {
  return ToLowerCase(path.extension().string()) == ".rec" ||
         InputFile(path).ReadPrefix(kRecordMagic.size()) == kRecordMagic;
}

RecordFile::RecordFile(const std::filesystem::path& path) : file_(path) {
  for (uint64_t offset = 0; offset < file_.size();) {
    WithErrorContext(fmt::format("{}: record {}", path.string(), records_.size()), [&] {
      const RecordContents contents =
          ReadRecordContents(file_, offset, kRecordHeaderBytes + sizeof(float));
      records_.push_back(ParseRecord(contents, offset));
      offset = contents.next_offset;
    });
  }
}

std::vector<std::byte> RecordFile::ReadImage(size_t index) const {
  const Record& record = records_[index];
  std::vector<std::byte> bytes =
      ReadRecordContents(file_, record.offset, std::numeric_limits<size_t>::max()).prefix;
  bytes.erase(bytes.begin(), bytes.end() - std::min(record.image_bytes, bytes.size()));
  return bytes;
}

}  // namespace catamount
