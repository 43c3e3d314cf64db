#include "formats/tensorflow/table.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/check.h"

namespace catamount::tensorflow {
namespace {

constexpr size_t kFooterSize = 48;
constexpr uint64_t kMagic = 0xdb4775248b80fb57;
/// The limit on expanded key bytes per byte of a block. TensorFlow stores every 16th key in full.
constexpr size_t kMaxKeyGrowth = 64;

// Each Consume function removes what it returns from `bytes`.

std::string_view ConsumePrefix(std::string_view& bytes, uint64_t count) {
  Check(count <= bytes.size(), "the index is truncated or corrupt");
  const std::string_view prefix = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return prefix;
}

uint64_t ConsumeVarint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(ConsumePrefix(bytes, 1)[0]);
    number |= uint64_t{byte & 127U} << shift;
    if (byte < 128) return number;
  }
  Fail("the index has an unterminated varint");
}

std::string_view ConsumeSuffix(std::string_view& bytes, uint64_t count) {
  std::string_view suffix = bytes;
  bytes = ConsumePrefix(suffix, bytes.size() - count);
  return suffix;
}

template <class T>
T ConsumeTrailingNumber(std::string_view& bytes) {
  T number = 0;
  const std::string_view suffix = ConsumeSuffix(bytes, sizeof(T));
  std::memcpy(&number, suffix.data(), suffix.size());
  return number;
}

/// Returns the block that `handle` refers to, after verifying its checksum. `remaining_bytes`
/// limits the total size that is read, so that overlapping blocks cannot multiply the work.
std::string_view ReadBlock(std::string_view file, std::string_view handle,
                           size_t& remaining_bytes) {
  ConsumePrefix(file, ConsumeVarint(handle));
  const uint64_t size = ConsumeVarint(handle);
  Check(size <= remaining_bytes, "the index is truncated or corrupt");
  remaining_bytes -= size;
  std::string_view block = ConsumePrefix(file, size + 1 + sizeof(uint32_t));
  const auto checksum = ConsumeTrailingNumber<uint32_t>(block);
  Check(ComputeMaskedCrc(block) == checksum,
        "the index is corrupt: a block's checksum does not match");
  Check(ConsumeTrailingNumber<uint8_t>(block) == 0,
        "the index is compressed, which only TensorFlow 1.1 did; save the model with a later "
        "release");
  return block;
}

Table ReadEntries(std::string_view block) {
  size_t remaining_key_bytes = kMaxKeyGrowth * block.size();
  ConsumeSuffix(block, ConsumeTrailingNumber<uint32_t>(block) * sizeof(uint32_t));
  Table entries;
  std::string key;
  while (!block.empty()) {
    const uint64_t shared_size = ConsumeVarint(block);
    const uint64_t unshared_size = ConsumeVarint(block);
    const uint64_t value_size = ConsumeVarint(block);
    Check(shared_size <= key.size() && shared_size <= remaining_key_bytes,
          "the index has a corrupt key");
    remaining_key_bytes -= shared_size;
    key.resize(shared_size);
    key += ConsumePrefix(block, unshared_size);
    entries[key] = ConsumePrefix(block, value_size);
  }
  return entries;
}

}  // namespace

uint32_t ComputeMaskedCrc(std::string_view bytes) {
  constexpr size_t kMaxChunkSize = 1 << 30;  // ISA-L takes the size as an int.
  uint32_t crc = ~0U;
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), kMaxChunkSize);
    // ISA-L only reads the buffer, although its parameter is not const.
    auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
    crc = crc32_iscsi(data, static_cast<int>(size), crc);
    bytes.remove_prefix(size);
  }
  return std::rotr(~crc, 15) + 0xa282ead8;
}

Table ReadTable(std::string_view file) {
  std::string_view footer = ConsumeSuffix(file, kFooterSize);
  Check(ConsumeTrailingNumber<uint64_t>(footer) == kMagic,
        "the file is truncated, or is not a checkpoint index");
  ConsumeVarint(footer);
  ConsumeVarint(footer);
  size_t remaining_bytes = file.size();
  Table table;
  for (const auto& [last_key, handle] : ReadEntries(ReadBlock(file, footer, remaining_bytes))) {
    table.merge(ReadEntries(ReadBlock(file, handle, remaining_bytes)));
  }
  return table;
}

}  // namespace catamount::tensorflow
