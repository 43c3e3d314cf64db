// Detection postprocessing as graph nodes: decoding, sorting and selecting boxes.
//
// Boxes are float32 [..., n, 4]. The corner format is (min x, min y, max x, max y), and the center
// format is (x, y, width, height). No shape depends on the data: valid boxes are marked by a bool
// mask [..., n], which op::NonMaxSuppression takes and returns.
#pragma once

#include <limits>

#include "graph/builder.h"

namespace catamount {

Value ConvertCentersToCorners(Builder& b, Value centers);
Value ConvertCornersToCenters(Builder& b, Value corners);

/// Applies `offsets` to `anchors`, which are in center format and are broadcast, and returns
/// corners. Offsets 0 and 1 shift the center, in units of the anchor's size. Offsets 2 and 3 are
/// logarithms of size factors, and are limited to `max_log_scale`. The caller applies any
/// variances.
Value DecodeBoxes(Builder& b, Value offsets, Value anchors,
                  float max_log_scale = std::numeric_limits<float>::infinity());

/// Returns element `index` of each of `rows`: [..., n, k] to [..., n].
Value GetColumn(Builder& b, Value rows, int64_t index);
/// Concatenates `columns`, each [..., n], and `boxes` into rows [..., n, columns + 4].
Value ConcatColumns(Builder& b, const std::vector<Value>& columns, Value boxes);

/// Returns the int64 indices [..., count] of the `candidates` with the highest `scores`, in
/// descending order with ties by index. If there are too few candidates, other boxes follow them.
Value SelectTopIndices(Builder& b, Value scores, Value candidates, const Dim& count);

/// Gathers from `x`, which is [..., n] or [..., n, k], at the `indices` from SelectTopIndices.
Value GatherRows(Builder& b, Value x, Value indices);

/// Returns the `rows` [..., n, k] that `mask` selects, in their original order. The result is
/// truncated to `count` rows, or padded with rows of `fill_value`.
Value CompactRows(Builder& b, Value rows, Value mask, const Dim& count, double fill_value);

}  // namespace catamount
