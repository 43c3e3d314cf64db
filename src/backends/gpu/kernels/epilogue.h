#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/gpu/kernel_emitter.h"

namespace catamount::gpu {

/// Whether an Epilogue can compute `node`.
bool IsElementwise(const Node& node);

/// The end of every kernel: the elementwise nodes of a fusion region, and the store of the result.
class Epilogue {
 public:
  /// Allocates the result of `region`.
  Epilogue(const FusionRegion& region, Planner& planner);
  /// An epilogue that only stores to `result`.
  explicit Epilogue(View result) : result_(std::move(result)) {}

  const View& result() const { return result_; }
  /// Returns the vector width for a thread, which divides `length`.
  int64_t GetVectorWidth(int64_t length) const {
    return FitVectorWidth(length, result_.element_size() < 4 ? 8 : 4);
  }
  /// The suffix of the step's profile label, such as " + add + clamp".
  const std::string& summary() const { return summary_; }

  /// Insert v * `factor` or v + `term` as the first operation. The operand is broadcast.
  void PrependMultiply(const View& factor) { Prepend('*', factor); }
  void PrependAdd(const View& term) { Prepend('+', term); }

  /// Emits code that updates v[V], the producer's elements from `index` on.
  std::string EmitCompute(KernelEmitter& emitter, std::string_view index) const;
  std::string EmitComputeAndStore(KernelEmitter& emitter, std::string_view index) const {
    return EmitCompute(emitter, index) + emitter.EmitStore(result_, "v", index);
  }

  /// The epilogue that cuDNN and cuBLASLt can fuse: relu(v + residual), or a part of that.
  struct ResidualRelu {
    std::optional<View> residual;
    bool applies_relu = false;
  };
  const std::optional<ResidualRelu>& residual_relu() const { return residual_relu_; }

 private:
  /// Returns the expression for the current element of `operand`.
  std::string AddOperand(const View& operand);
  void Prepend(char operation, const View& operand);

  View result_;
  std::vector<View> operands_;
  std::string formula_;
  std::string summary_;
  std::optional<ResidualRelu> residual_relu_ = ResidualRelu();
};

}  // namespace catamount::gpu
