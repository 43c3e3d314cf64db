#include "compiler/quantize/patch_statistics.h"

#include <algorithm>
#include <functional>

#include "base/shape.h"
#include "graph/builder.h"

namespace catamount::quantize {
namespace {

constexpr int64_t kBlockSize = 288;
/// A prime stride scatters the patches over a tensor without repeating any.
constexpr int64_t kSamplingStride = 1'000'003;

}  // namespace

PlanCache MakeGramRunner(std::shared_ptr<ThreadPool> thread_pool) {
  Graph graph;
  Builder builder(graph);
  const Value x =
      builder.Input("x", {DType::kFloat32, {Dim::Symbol("rows"), Dim::Symbol("columns")}});
  builder.Output("gram", builder.Add(op::MatMul{}, {builder.Transpose(x, {1, 0}), x}));
  return {std::make_shared<const Graph>(std::move(graph)), FindBackend("cpu"),
          std::move(thread_pool)};
}

PatchStatistics::PatchStatistics(const Node& layer) {
  if (const auto* conv = layer.As<op::Conv>()) window_ = conv->window;
  const Filters filters(layer);
  taps_ = filters.taps;
  const int64_t group = filters.taps * filters.group_channels;
  sums_.resize(group * filters.groups);
  for (int64_t first = 0; first < std::ssize(sums_); first += blocks_.back().size) {
    const int64_t size = std::min(kBlockSize, group - first % group);
    blocks_.push_back({first, size, std::vector<float>(size * size)});
  }
}

std::vector<int64_t> PatchStatistics::ChoosePixels(const Shape& input, int64_t count) const {
  // Windows start at any position, regardless of the stride. The leading axes are flattened.
  const int64_t outer = std::ssize(input) - 1 - std::ssize(window_);
  Shape positions = {CountElements(Shape(input.begin(), input.begin() + outer))};
  Shape padding;
  for (size_t axis = 0; axis < window_.size(); ++axis) {
    const op::WindowAxis& window = window_[axis];
    padding.push_back(window.before.is_number() ? window.before.number() : window.span() / 2);
    positions.push_back(
        std::max<int64_t>(input[outer + axis] + 2 * padding[axis] - window.span(), 0) + 1);
  }
  const int64_t total = CountElements(positions);
  const Shape strides = GetContiguousStrides(positions);
  const Shape kernel = op::GetKernelShape(window_);

  std::vector<int64_t> pixels;
  for (int64_t i = 0; i < std::min(count, total); ++i) {
    const int64_t position = (count_ + i) * kSamplingStride % total;
    Shape tap(kernel.size());
    do {
      int64_t pixel = position / strides[0];
      for (size_t axis = 0; axis < window_.size() && pixel >= 0; ++axis) {
        const int64_t length = input[outer + axis];
        const int64_t coordinate = position / strides[axis + 1] % positions[axis + 1] -
                                   padding[axis] + tap[axis] * window_[axis].dilation;
        pixel = coordinate < 0 || coordinate >= length ? -1 : pixel * length + coordinate;
      }
      pixels.push_back(pixel);
    } while (AdvanceIndex(tap, kernel));
  }
  return pixels;
}

void PatchStatistics::Add(const Tensor& input, int64_t count, PlanCache& gram_runner) {
  const std::vector<int64_t> pixels = ChoosePixels(input.shape(), count);
  const int64_t rows = std::ssize(pixels) / taps_;
  if (rows == 0) return;
  const int64_t channels = input.shape().back();
  const std::span<const float> values = input.values<float>();
  for (Block& block : blocks_) {
    Tensor patches(DType::kFloat32, {rows, block.size});
    const std::span<float> entries = patches.values<float>();
    for (int64_t i = 0; i < block.size; ++i) {
      const int64_t channel = (block.first + i) / taps_;
      const int64_t tap = (block.first + i) % taps_;
      double sum = 0;
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t pixel = pixels[row * taps_ + tap];
        sum += entries[row * block.size + i] = pixel < 0 ? 0 : values[pixel * channels + channel];
      }
      sums_[block.first + i] += sum;
    }
    const Tensor sample_gram = gram_runner.Run({&patches, 1})[0];
    std::ranges::transform(block.gram, sample_gram.values<float>(), block.gram.begin(),
                           std::plus());
  }
  count_ += rows;
}

double PatchStatistics::GetCovariance(const Block& block, int64_t i, int64_t j) const {
  return block.gram[i * block.size + j] / std::max(count(), 1.0) -
         GetMean(block.first + i) * GetMean(block.first + j);
}

}  // namespace catamount::quantize
