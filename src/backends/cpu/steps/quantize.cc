#include "backends/cpu/steps/quantize.h"

#include "base/shape.h"

namespace catamount::cpu {
namespace {

float GetMaxQuantizedValue(const Node& node) {
  const auto* quantize = node.As<op::Quantize>();
  return (quantize != nullptr ? *quantize : op::Quantize{}).max_value();
}

/// Quantizes if `to` is uint8, and otherwise dequantizes.
class ConvertStep final : public Step {
 public:
  ConvertStep(const View& from, const View& scales, const View& zero_points, const View& to,
              const Planner& planner, float max_value = 0)
      : kernel_((to.storage == StorageType::kUint8 ? kQuantize : kDequantize)[planner.isa()]),
        scales_(scales.AsMatrix(0)),
        zero_points_(zero_points.AsMatrix(0)),
        max_value_(max_value) {
    // Short rows waste lanes, so with per-tensor parameters more axes become columns.
    int axis = std::max(to.rank() - 1, 0);
    while (axis > 0 && scales_.columns == 1 && zero_points_.columns == 1 &&
           to.AsMatrix(axis).columns < 2 * planner.lanes() && from.IsMatrix(axis - 1) &&
           to.IsMatrix(axis - 1)) {
      --axis;
    }
    in_ = from.AsMatrix(axis);
    out_ = to.AsMatrix(axis);
    info.kernel = to.storage == StorageType::kUint8 ? "quantize" : "dequantize";
    info.rows = CountElements(to.shape) / out_.columns;
    info.cycles = 2 * static_cast<double>(CountElements(to.shape)) / planner.lanes();
    info.reads = {{in_, {}}, scales_.buffer, zero_points_.buffer};
    info.writes = {out_, {}};
  }

  void Compute(Range rows, Range /*columns*/, const Frame& frame) const override {
    kernel_({frame.GetPointer<std::byte>(in_, rows.begin), in_.stride,
             frame.GetPointer<std::byte>(out_, rows.begin), out_.stride, rows.size(), out_.columns},
            {frame.GetPointer(scales_, 0), scales_.columns == 1},
            {frame.GetPointer(zero_points_, 0), zero_points_.columns == 1}, max_value_);
  }

 private:
  ConvertFunction& kernel_;
  Matrix scales_;
  Matrix zero_points_;
  float max_value_;
  Matrix in_;
  Matrix out_;
};

}  // namespace

void EmitConversion(const Node& node, Planner& planner) {
  const int last_axis = std::max(node.result().rank() - 1, 0);
  View from = planner.GetView(node.input(0));
  if (!from.IsMatrix(last_axis)) from = planner.MakeCopy(from);
  const View scales = planner.MakeContiguous(planner.GetView(node.input(1)));
  const View zero_points = planner.MakeContiguous(planner.GetView(node.input(2)));
  const View to = planner.AllocateMatrix(node.result(), last_axis);
  planner.Emit(std::make_unique<ConvertStep>(from, scales, zero_points, to, planner,
                                             GetMaxQuantizedValue(node)));
}

Matrix EmitZeroPointSubtraction(Value input, Value zero_points, Planner& planner) {
  const View to = planner.AllocateTemporary(GetShape(input));
  const Shape shape = GetShape(zero_points);
  const BufferId floats = planner.Pack("floats", {&zero_points, 1}, shape[0], [&](float* packed) {
    std::ranges::copy(LoadConstant(zero_points).values<uint8_t>(), packed);
  });
  planner.Emit(std::make_unique<ConvertStep>(planner.GetView(input), planner.AddScalar(1, 1),
                                             View{floats}.WithContiguousShape(shape), to, planner));
  return to.AsMatrix(to.rank() - 1);
}

QuantizationParams::QuantizationParams(const Node& node, op::Clamp clamp, Planner& planner) {
  const int64_t channels = GetShape(node.result()).back();
  const float max_value = GetMaxQuantizedValue(node);
  // The last vector of a convolution group may start at any channel.
  stride_ = RoundUp(channels, planner.lanes()) + planner.lanes();
  const auto pack = [&](float* packed) {
    const Tensor scales = LoadConstant(node.input(1));
    const Tensor zero_points = LoadConstant(node.input(2));
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto entry = [&](Row row) -> float& { return packed[row * stride_ + channel]; };
      entry(kScales) = scales.values<float>()[channel % scales.size()];
      const float zero = entry(kZeroPoints) =
          zero_points.values<float>()[channel % zero_points.size()];
      entry(kInverseScales) = 1 / entry(kScales);
      entry(kLows) = std::clamp(clamp.low * entry(kInverseScales), -zero, max_value - zero);
      entry(kHighs) = std::clamp(clamp.high * entry(kInverseScales), -zero, max_value - zero);
    }
  };
  buffer_ = planner.Pack(
      fmt::format("quantization {} {} {} {}", channels, max_value, clamp.low, clamp.high),
      std::span(node.inputs()).subspan(1), kRowCount * stride_, pack);
}

}  // namespace catamount::cpu
