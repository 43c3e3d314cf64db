// Small graphs for the runtime's tests.
#pragma once

#include <gmock/gmock.h>

#include "base/numeric.h"
#include "catamount/operator.h"
#include "support/errors.h"
#include "support/fake_backend.h"

namespace catamount::testing {

inline Tensor MakeNoise(const Shape& shape, uint64_t seed = 0) {
  return MakeRandomTensor(DType::kFloat32, shape, seed);
}

inline TensorType MakeFloatType(Dims dims) { return {DType::kFloat32, std::move(dims)}; }

/// x[batch, 3, height, width] -> "conv" (3x3, unpadded) -> "relu" -> "mean" -> y[batch, classes].
Graph BuildConvNet(const Dim& batch, const Dim& height, const Dim& width, int64_t classes = 4);

/// At least one node of every operator, with symbolic dimensions, on x[n, h, 6, 4].
Graph BuildEveryOperatorGraph();
/// The custom operators that loading it requires.
Operators GetTestCustomOperators();

void ExpectSame(std::span<const Tensor> actual, std::span<const Tensor> expected,
                double tolerance = 0);

/// Expects the outputs of `model` for `x` to match the interpreter's on `graph`.
void ExpectComputes(const Model& model, const Graph& graph, const Tensor& x, double tolerance = 0);

}  // namespace catamount::testing
