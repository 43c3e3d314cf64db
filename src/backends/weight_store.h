#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/blob.h"
#include "graph/graph.h"

namespace catamount {

/// A cache of packed weights, shared by the plans of one model and one packing.
///
/// An entry that it packed lives only while a plan refers to it, so a bounded plan cache bounds the
/// store too. Not thread-safe.
class WeightStore {
 public:
  struct Entry {
    std::string key;
    Blob data;
  };

  WeightStore() = default;
  /// Starts with the entries of an artifact, and keeps them. They must be aligned to kAlignment.
  explicit WeightStore(const std::vector<Entry>& stored);

  /// Returns the entry for `key`, which identifies the source constants and the layout. If there is
  /// none of `size` bytes, `pack` fills a new, zeroed one. A stored entry's bytes are not read.
  std::shared_ptr<const Blob> GetOrPack(const std::string& key, size_t size,
                                        const std::function<void(std::span<std::byte>)>& pack);

  /// Returns the entries that plans refer to, in the order of their first request. A run then reads
  /// a file in that order sequentially.
  std::vector<Entry> GetLiveEntries() const;

 private:
  /// Returns zeroed memory, directly after the previous entry if its slab has space.
  std::shared_ptr<std::byte> Allocate(size_t size);

  struct LiveEntry {
    std::weak_ptr<const Blob> data;
    size_t order = 0;
  };

  std::map<std::string, Blob> stored_;
  std::map<std::string, LiveEntry> live_;
  size_t next_order_ = 0;

  std::weak_ptr<std::byte> slab_;
  size_t slab_size_ = 0;
  size_t slab_used_ = 0;
};

/// Returns the part of a key that identifies the constants `sources`, by shape and checksum.
std::string MakeConstantsKey(std::span<const Value> sources);

}  // namespace catamount
