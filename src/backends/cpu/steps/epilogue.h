#pragma once

#include <optional>

#include "backends/cpu/steps/elementwise_program.h"
#include "backends/cpu/steps/output_writer.h"

namespace catamount::cpu {

/// Runs the nodes that follow a convolution or a dense layer in its fusion region. The kernel adds
/// the residual, applies the activation and quantizes while its tile is in registers. The other
/// elementwise nodes run on each block while it is in the cache.
class Epilogue {
 public:
  /// `max_block_rows` bounds the rows that the step stores between two calls of Finish.
  Epilogue(const FusionRegion& region, int64_t max_block_rows, Planner& planner, StepInfo& info);

  const Matrix& output() const { return writer_.matrix(); }

  /// Returns the kernel's arguments for the block that starts at `row` and `column`.
  EpilogueParams GetParams(const Frame& frame, int64_t row, int64_t column) const;

  /// Completes a block that the kernel has stored.
  void Finish(Range rows, Range columns, const Frame& frame) const {
    if (!program_.empty()) {
      const OutputMatrix block = writer_.GetBlock(frame, rows.begin, columns.begin);
      program_.Run(rows, columns, static_cast<float*>(block.data), block.stride, frame);
    }
    writer_.Commit(rows, columns, frame);
  }

 private:
  std::optional<Matrix> residual_;
  std::optional<QuantizationParams> residual_params_;
  const PiecewisePolynomial* activation_ = nullptr;
  op::Clamp clamp_;
  ElementwiseProgram program_;
  OutputWriter writer_;
};

}  // namespace catamount::cpu
