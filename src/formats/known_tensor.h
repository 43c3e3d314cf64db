#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/fraction.h"

namespace catamount {

/// A tensor whose elements are known at import time, as numbers or as symbolic expressions.
struct KnownTensor {
  /// The maximum element count of a tensor with symbolic elements.
  static constexpr int64_t kMaxSymbolic = 256;

  /// The elements; those in `symbolic` hold a placeholder.
  Tensor numbers;
  /// The elements that depend on symbols, by their offset.
  std::map<int64_t, Fraction> symbolic;
  /// The symbols that the elements assume to be nonzero, as Dim does by default.
  std::set<std::string> nonzero_symbols;

  /// Returns the elements if all are integers.
  std::optional<Dims> ToDims() const;
};

/// Evaluates `op` if possible. Numeric results equal those of the reference interpreter.
std::optional<KnownTensor> EvaluateKnown(const Op& op,
                                         const std::vector<const KnownTensor*>& operands);

}  // namespace catamount
