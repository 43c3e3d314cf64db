#include "formats/tensorflow/bundle.h"

#include "base/check.h"
#include "formats/tensorflow/stored_tensor.h"
#include "tensorflow/schema.pb.h"

namespace catamount::tensorflow {
namespace {

template <class Message>
Message ParseEntry(const Table& table, const std::string& key) {
  const auto found = table.find(key);
  Check(found != table.end(), "there is no entry '{}'; the checkpoint may belong to another model",
        key);
  Message message;
  Check(message.ParseFromString(std::string(found->second)), "the entry '{}' is corrupt", key);
  return message;
}

}  // namespace

Bundle::Bundle(const std::filesystem::path& prefix) : prefix_(prefix), index_(prefix_ + ".index") {
  WithErrorContext(prefix_ + ".index", [&] {
    entries_ = ReadTable(index_.text());
    const auto header = ParseEntry<schema::BundleHeader>(entries_, "");
    Check(!header.is_big_endian(), "big-endian variables are not supported");
    shard_count_ = header.shards();
  });
}

Tensor Bundle::Load(const std::string& key) {
  if (loaded_.contains(key)) return loaded_.at(key);
  const auto entry = WithErrorContext(
      prefix_ + ".index", [&] { return ParseEntry<schema::BundleEntry>(entries_, key); });
  Check(entry.slices().empty(), "'{}' is stored in slices, which is not supported", key);
  const std::string path =
      fmt::format("{}.data-{:05}-of-{:05}", prefix_, entry.shard(), shard_count_);
  auto& [shard, bytes_read] = shards_.try_emplace(entry.shard(), path).first->second;
  const size_t size = shard.text().size();
  Check(entry.offset() <= size && entry.size() <= size - entry.offset(),
        "{} is truncated: it has {} bytes, but {} are needed from offset {}", path, size,
        entry.size(), entry.offset());
  bytes_read += entry.size();
  Check(bytes_read <= size, "{}.index is corrupt: its variables overlap", prefix_);
  Check(ComputeMaskedCrc(shard.text().substr(entry.offset(), entry.size())) == entry.checksum(),
        "{} is corrupt: the checksum of '{}' does not match", path, key);
  const StoredBytes bytes = {shard.bytes().subspan(entry.offset(), entry.size()), shard.owner()};
  const Tensor tensor =
      DecodeElements(ToStoredType(entry.element()), ReadShape(entry.shape()), bytes);
  return loaded_.emplace(key, tensor).first->second;
}

}  // namespace catamount::tensorflow
