#pragma once

#include <algorithm>

#include "base/integer.h"

namespace catamount::cpu {

/// The half-open interval [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }

  /// Returns the smallest range that contains this one and `other`.
  Range Hull(Range other) const { return {std::min(begin, other.begin), std::max(end, other.end)}; }

  /// Returns the intersection with `bounds`. An empty result still lies inside `bounds`.
  Range Intersect(Range bounds) const {
    const int64_t first = std::clamp(begin, bounds.begin, bounds.end);
    return {first, std::clamp(end, first, bounds.end)};
  }

  /// Converts a range of blocks of `block_size` elements to the elements, up to `limit`.
  Range Scale(int64_t block_size, int64_t limit) const {
    return {begin * block_size, std::min(end * block_size, limit)};
  }

  /// Returns chunk `index` of `count` chunks whose sizes differ by at most one.
  Range GetChunk(int64_t index, int64_t count) const {
    return {begin + size() * index / count, begin + size() * (index + 1) / count};
  }

  /// Calls `body(chunk)` for the fewest such chunks that do not exceed `max_size`.
  template <class Body>
  void ForEachChunk(int64_t max_size, const Body& body) const {
    if (size() <= max_size) return body(*this);
    const int64_t count = CeilDiv(size(), max_size);
    for (int64_t index = 0; index < count; ++index) body(GetChunk(index, count));
  }

  /// Treats the indices as row-major with `width` columns, and calls `body(line, columns)` for each
  /// line that the range overlaps.
  template <class Body>
  void ForEachLine(int64_t width, const Body& body) const {
    for (int64_t line = begin / width; line * width < end; ++line) {
      const int64_t start = line * width;
      body(line, Range{std::max(begin, start) - start, std::min(end - start, width)});
    }
  }
};

}  // namespace catamount::cpu
