// Means and covariances of a layer's input patches (im2col rows), for GPTQ weight rounding.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/quantize/analysis.h"
#include "runtime/plan_cache.h"

namespace catamount::quantize {

/// Returns a graph runner that computes the Gram matrix transpose(x) * x of any matrix x.
PlanCache MakeGramRunner(std::shared_ptr<ThreadPool> thread_pool);

/// Entry channel * taps + tap of a patch is the value that the kernel tap reads from the channel.
/// To bound time and memory, covariances are kept only within diagonal blocks.
class PatchStatistics {
 public:
  struct Block {
    int64_t first = 0;  ///< A block lies within one convolution group.
    int64_t size = 0;
    std::vector<float> gram;  ///< [size, size], summed over the patches.
  };

  explicit PatchStatistics(const Node& layer);

  /// Adds up to `count` patches of `input`, the layer's input for one sample.
  void Add(const Tensor& input, int64_t count, PlanCache& gram_runner);

  const std::vector<Block>& blocks() const { return blocks_; }
  double count() const { return static_cast<double>(count_); }
  double GetMean(int64_t entry) const { return count_ == 0 ? 0 : sums_[entry] / count(); }
  /// `i` and `j` are relative to the start of `block`.
  double GetCovariance(const Block& block, int64_t i, int64_t j) const;

 private:
  /// Returns, for each of up to `count` patches, the pixel that each tap reads, or -1 for padding.
  std::vector<int64_t> ChoosePixels(const Shape& input, int64_t count) const;

  op::Window window_;
  int64_t taps_;
  std::vector<Block> blocks_;
  std::vector<double> sums_;
  int64_t count_ = 0;
};

}  // namespace catamount::quantize
