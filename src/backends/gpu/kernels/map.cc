#include "backends/gpu/kernels/map.h"

#include "backends/gpu/lower.h"
#include "base/integer.h"
#include "base/shape.h"

namespace catamount::gpu {
namespace {

constexpr std::string_view kMapSource = R"(
const unsigned i = (BLOCK * THREADS + THREAD) * V;
WAIT_FOR_PREDECESSOR;
if (i >= COUNT) return;
$producer
$epilogue)";

constexpr std::string_view kPadSource = R"(
float v[V];
EACH {
  bool inside = true;
  int at = 0;
  int c;
  $axes
  v[e] = inside ? $read : $value;
})";

constexpr std::string_view kResampleSource = R"(
float v[V];
EACH v[e] = 0;
UNROLL for (int j = 0; j < TAPS; ++j) {
  const unsigned tap = i / INNER % LENGTH * TAPS + j;
  const unsigned from = (i / INNER / LENGTH * SOURCE_LENGTH + $sources[tap]) * INNER + i % INNER;
  $load
  EACH v[e] = fma(x[e], $weight, v[e]);
})";

constexpr std::string_view kLrnSource = R"(
float v[V];
EACH {
  const int channel = (i + e) % CHANNELS;
  float sum = 0;
  for (int c = max(channel - (SIZE - 1) / 2, 0); c <= min(channel + SIZE / 2, CHANNELS - 1); ++c) {
    const float x = $neighbor;
    sum = fma(x, x, sum);
  }
  v[e] = $center * pow(fma(sum, $alpha, $bias), $power);
})";

/// `producer` is source that declares and computes v[V], the elements from index `i` on.
Kernel EmitMapKernel(KernelEmitter emitter, std::string_view producer, const Epilogue& epilogue) {
  constexpr int64_t kThreadCount = 128;
  const int64_t count = CountElements(epilogue.result().shape);
  emitter.DefineConstants({{"COUNT", count}});
  const std::string source =
      ExpandTemplate(kMapSource, {{"producer", std::string(producer)},
                                  {"epilogue", epilogue.EmitComputeAndStore(emitter, "i")}});
  const int64_t block_count = CeilDiv(count, kThreadCount * emitter.width());
  return std::move(emitter).Finish("", block_count, kThreadCount, source);
}

void EmitMapStep(std::string_view summary, KernelEmitter emitter, std::string_view producer,
                 const Epilogue& epilogue, Planner& planner) {
  planner.Emit({.summary = std::string(summary) + epilogue.summary(),
                .kernels = {EmitMapKernel(std::move(emitter), producer, epilogue)}});
}

/// Emits code that maps the coordinate `c` into the input, as Pad::GetInputIndex does.
std::string EmitPadCoordinate(op::Pad::Mode mode, int64_t length) {
  using enum op::Pad::Mode;
  if (mode == kConstant) return fmt::format("inside &= (unsigned)c < {}u;", length);
  if (mode == kEdge || length == 1) return fmt::format("c = min(max(c, 0), {});", length - 1);
  return fmt::format("c = (c % {0} + {0}) % {0}; if (c >= {1}) c = {0} - c;",
                     mode == kWrap ? length : 2 * (length - 1), length);
}

/// Computes each output along `axis` as a weighted sum of the inputs that `taps` lists.
void EmitResample(std::string_view summary, int axis, const op::Resize::Taps& taps,
                  const FusionRegion& region, Planner& planner) {
  const View x = planner.GetView(region.producer->input(0));
  const AxisSplit split(x.shape, axis);
  const Shape count = {std::ssize(taps.sources)};
  const View sources =
      planner.AddConstant(Tensor::Of(count, taps.sources).ConvertedTo(DType::kInt32));
  const Epilogue epilogue(region, planner);
  KernelEmitter emitter(planner, epilogue.GetVectorWidth(split.inner));
  emitter.DefineConstants({{"TAPS", taps.width},
                           {"INNER", split.inner},
                           {"LENGTH", count[0] / taps.width},
                           {"SOURCE_LENGTH", split.length}});
  const std::string weight =
      taps.width == 1
          ? "1.0f"
          : emitter.EmitRead(planner.AddConstant(Tensor::Of(count, taps.weights)), "tap");
  const std::string source =
      ExpandTemplate(kResampleSource, {{"sources", emitter.GetPointerName(sources)},
                                       {"load", emitter.EmitLoad(x, "x", "from")},
                                       {"weight", weight}});
  EmitMapStep(summary, std::move(emitter), source, epilogue, planner);
}

}  // namespace

Kernel EmitCopyKernel(const View& from, const Epilogue& epilogue, const Planner& planner) {
  KernelEmitter emitter(planner, epilogue.GetVectorWidth(CountElements(from.shape)));
  const std::string source = emitter.EmitLoad(from, "v", "i");
  return EmitMapKernel(std::move(emitter), source, epilogue);
}

void LowerElementwise(const FusionRegion& region, Planner& planner) {
  const Epilogue epilogue(region, planner);
  EmitMapStep(
      "map",
      KernelEmitter(planner, epilogue.GetVectorWidth(CountElements(epilogue.result().shape))),
      "float v[V];", epilogue, planner);
}

void EmitPad(const op::Pad& pad, const View& x, const Epilogue& epilogue, Planner& planner) {
  const Shape& shape = epilogue.result().shape;
  const Shape inner = GetContiguousStrides(shape);
  std::string axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_padded = pad.before[axis].number() > 0 || pad.after[axis].number() > 0;
    axes +=
        fmt::format("c = (int)((i / {}u + {}) % {}u) - ({}); {} at += c * {};\n", inner[axis],
                    axis == x.rank() - 1 ? "e" : "0", shape[axis], pad.before[axis].number(),
                    is_padded ? EmitPadCoordinate(pad.mode, x.shape[axis]) : "", x.strides[axis]);
  }
  KernelEmitter emitter(planner, epilogue.GetVectorWidth(shape.empty() ? 1 : shape.back()));
  const std::string source =
      ExpandTemplate(kPadSource, {{"axes", axes},
                                  {"read", emitter.EmitReadAtOffset(x, "at")},
                                  {"value", EmitFloatLiteral(static_cast<float>(pad.value))}});
  EmitMapStep("pad", std::move(emitter), source, epilogue, planner);
}

void Lower(const op::Pad& pad, const FusionRegion& region, Planner& planner) {
  EmitPad(pad, planner.GetView(region.producer->input(0)), Epilogue(region, planner), planner);
}

void Lower(const op::Resize& resize, const FusionRegion& region, Planner& planner) {
  const int64_t length = GetShape(region.producer->input(0))[resize.axis];
  EmitResample("resize", resize.axis, resize.ComputeTaps(length), region, planner);
}

void Lower(const op::Gather& gather, const FusionRegion& region, Planner& planner) {
  const int64_t length = GetShape(region.producer->input(0))[gather.axis];
  const Tensor indices = LoadConstant(region.producer->input(1));
  op::Resize::Taps taps;
  for (const int64_t index : indices.values<int64_t>()) {
    taps.sources.push_back(op::Gather::NormalizeIndex(index, length));
  }
  EmitResample("gather", gather.axis, taps, region, planner);
}

void Lower(const op::Lrn& lrn, const FusionRegion& region, Planner& planner) {
  const View x = planner.GetView(region.producer->input(0));
  const Epilogue epilogue(region, planner);
  KernelEmitter emitter(planner, epilogue.GetVectorWidth(x.shape.back()));
  emitter.DefineConstants({{"CHANNELS", x.shape.back()}, {"SIZE", lrn.size}});
  const std::string source = ExpandTemplate(
      kLrnSource, {{"neighbor", emitter.EmitRead(x, "i + e - channel + c")},
                   {"center", emitter.EmitRead(x, "i + e")},
                   {"alpha", EmitFloatLiteral(lrn.alpha / static_cast<float>(lrn.size))},
                   {"bias", EmitFloatLiteral(lrn.bias)},
                   {"power", EmitFloatLiteral(-lrn.beta)}});
  EmitMapStep("lrn", std::move(emitter), source, epilogue, planner);
}

}  // namespace catamount::gpu
