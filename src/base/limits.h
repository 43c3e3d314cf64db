// The limits in docs/limits.md. Each is far above what real models and images need, and prevents a
// small malformed file from requesting unbounded time or memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace catamount {

// Tensors.
inline constexpr int kMaxRank = 12;
inline constexpr int64_t kMaxElements = int64_t{1} << 34;
/// Per axis: a window's size, stride, dilation and padding, and the length of a resized axis.
inline constexpr int64_t kMaxWindowExtent = 1 << 20;

// Graphs.
/// Per graph, and per model after its functions are inlined.
inline constexpr size_t kMaxNodes = 250'000;
/// The bytes that inlining functions, unrolling loops and copying shared strings may add to a
/// model.
inline constexpr size_t kMaxExpandedBytes = size_t{128} << 20;
/// The nesting depth of functions, branches and loops.
inline constexpr int kMaxNestingDepth = 64;
/// Exceeding it is an error, so that a faulty loop condition cannot hang inference.
inline constexpr int64_t kMaxLoopIterations = 100'000;

// Unrolling. Beyond these limits, a loop or a recurrent layer is not unrolled.
inline constexpr int64_t kMaxUnrolledSteps = 1024;
/// The trip count of a Loop times the number of operations in its body.
inline constexpr int64_t kMaxUnrolledOperations = 1 << 14;
/// Unrolling stops once the graph has this many nodes.
inline constexpr size_t kMaxNodesToUnrollInto = kMaxNodes / 4;

// Constant folding, in addition to a budget proportional to the model's weights. Beyond these
// limits, a value is computed at run time.
inline constexpr int64_t kMaxFoldedResultBytes = int64_t{16} << 20;
inline constexpr int64_t kMaxFoldedBytes = int64_t{256} << 20;
inline constexpr int64_t kMaxFoldedOperations = int64_t{1} << 30;

// The total cost of the values that importers must evaluate, such as a Reshape's target shape.
inline constexpr int64_t kMaxKnownElements = int64_t{1} << 26;
inline constexpr int64_t kMaxKnownOperations = int64_t{1} << 27;

// Images.
inline constexpr int64_t kMaxImageSide = 65535;
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 27;

}  // namespace catamount
