// Per-channel sliding-window kernels: pooling and depthwise convolution.

#include <algorithm>
#include <array>
#include <functional>

#include "backends/gpu/lower.h"
#include "base/integer.h"
#include "base/shape.h"

namespace catamount::gpu {
namespace {

// A thread computes V channels of TILE adjacent pixels in one output row. It loads each of the
// COLUMNS input columns under their windows once, and applies it to every window that covers it.
constexpr std::string_view kWindowSource = R"(
enum { TILES = (WIDTH + TILE - 1) / TILE };
const unsigned item = BLOCK * THREADS + THREAD;
const int channel = item % (CHANNELS / V) * V;
const unsigned tile = item / (CHANNELS / V);
WAIT_FOR_PREDECESSOR;
if (item >= ITEMS) return;
float results[TILE][V];
int counts[TILE];
UNROLL for (int t = 0; t < TILE; ++t) {
  counts[t] = 0;
  EACH results[t][e] = $identity;
}
$unroll_rows for (int row = 0; row < ROWS; ++row) {
  $unroll_columns for (int column = 0; column < COLUMNS; ++column) {
    $window
    $load
    $prepare
    UNROLL for (int t = 0; t < TILE; ++t) {
      if (column < t * STRIDE || column >= t * STRIDE + SIZE) continue;
      const int tap = row * SIZE + column - t * STRIDE;
      float* v = results[t];
      $accumulate
    }
  }
}
UNROLL for (int t = 0; t < TILE; ++t) {
  const unsigned position = tile % TILES * TILE + t;
  if (WIDTH % TILE != 0 && position >= WIDTH) continue;
  const unsigned i = (tile / TILES * WIDTH + position) * CHANNELS + channel;
  float* v = results[t];
  $normalize
  $epilogue
}
)";

/// The statements that distinguish pooling from depthwise convolution.
struct WindowBody {
  std::string identity = "0";
  std::string prepare;     ///< Adjusts x[V], which is zero in the padding.
  std::string accumulate;  ///< Adds x[V] into v[V].
  std::string normalize;   ///< Runs on v[V] before the epilogue.
};

/// The outputs of one thread.
struct WindowTile {
  int64_t pixel_count;
  int64_t channel_count;
};

/// In order of decreasing input reuse and increasing parallelism.
constexpr auto kWindowTiles =
    std::to_array<WindowTile>({{7, 4}, {4, 8}, {4, 4}, {2, 8}, {2, 4}, {1, 4}, {1, 2}});

class WindowEmitter {
 public:
  using BodyFactory = std::function<WindowBody(KernelEmitter&)>;

  WindowEmitter(const op::Window& window, View x, const Epilogue& epilogue, const Planner& planner)
      : window_(window), x_(std::move(x)), epilogue_(epilogue), planner_(planner) {}

  /// The candidates for the autotuner: the largest tiles that still occupy every processor.
  std::vector<Kernel> EmitKernels(const BodyFactory& make_body) const {
    constexpr int64_t kMaxTiledSize = 15;
    constexpr size_t kMaxCandidates = 4;
    const DeviceProperties& properties = planner_.properties();
    const bool can_tile = window_.back().dilation == 1 && window_.back().size <= kMaxTiledSize &&
                          window_.back().stride < window_.back().size;
    std::vector<WindowTile> tiles;
    for (WindowTile tile : kWindowTiles) {
      tile.channel_count =
          epilogue_.GetVectorWidth(FitVectorWidth(x_.shape.back(), tile.channel_count));
      if (tile.pixel_count <= (can_tile ? GetOutputWidth() : 1)) tiles.push_back(tile);
    }
    // An OpenCL driver compiles one kernel at a time, so it gets a single small one.
    if (!properties.is_cuda()) {
      return {EmitKernel({can_tile ? 2 : 1, FitVectorWidth(x_.shape.back(), 4)}, make_body)};
    }
    while (tiles.size() > kMaxCandidates &&
           CountItems(tiles.front()) < properties.processor_count * kThreadCount) {
      tiles.erase(tiles.begin());
    }
    std::vector<Kernel> kernels;
    for (size_t i = 0; i < std::min(tiles.size(), kMaxCandidates); ++i) {
      kernels.push_back(EmitKernel(tiles[i], make_body));
    }
    return kernels;
  }

 private:
  static constexpr int64_t kThreadCount = 128;

  int64_t GetOutputWidth() const { return epilogue_.result().shape[x_.rank() - 2]; }

  int64_t CountItems(const WindowTile& tile) const {
    return CountElements(epilogue_.result().shape) / tile.channel_count / GetOutputWidth() *
           CeilDiv(GetOutputWidth(), tile.pixel_count);
  }

  Kernel EmitKernel(const WindowTile& tile, const BodyFactory& make_body) const {
    constexpr int64_t kMaxUnrolledTaps = 49;
    const op::WindowAxis& last = window_.back();
    const int64_t tap_count = CountElements(op::GetKernelShape(window_));
    // The windows of a tile together are one wider window with a longer stride.
    op::Window tile_window = window_;
    tile_window.back().size += (tile.pixel_count - 1) * last.stride;
    tile_window.back().stride *= tile.pixel_count;
    const Shape& result = epilogue_.result().shape;
    Shape positions(result.begin() + 1, result.end() - 1);
    positions.back() = CeilDiv(positions.back(), tile.pixel_count);

    KernelEmitter emitter(planner_, tile.channel_count);
    emitter.DefineConstants({{"TILE", tile.pixel_count},
                             {"ITEMS", CountItems(tile)},
                             {"WIDTH", GetOutputWidth()},
                             {"CHANNELS", result.back()},
                             {"ROWS", tap_count / last.size},
                             {"COLUMNS", tile_window.back().size},
                             {"SIZE", last.size},
                             {"STRIDE", last.stride}});
    const WindowBody body = make_body(emitter);
    const std::string source = ExpandTemplate(
        kWindowSource,
        {{"identity", body.identity},
         {"unroll_rows",
          planner_.properties().is_cuda() && tap_count * tile.pixel_count <= 2 * kMaxUnrolledTaps
              ? "UNROLL"
              : "NO_UNROLL"},
         {"unroll_columns", last.size <= kMaxUnrolledTaps ? "UNROLL" : ""},
         {"window", EmitWindowOffset(x_.WithContiguousShape(x_.shape), 0, tile_window, positions,
                                     "tile", "row", "column")},
         {"load", emitter.EmitLoad(x_, "x", "at + channel", "inside")},
         {"prepare", body.prepare},
         {"accumulate", body.accumulate},
         {"normalize", body.normalize},
         {"epilogue", epilogue_.EmitComputeAndStore(emitter, "i")}});
    return std::move(emitter).Finish(fmt::format("{}x{}", tile.pixel_count, tile.channel_count),
                                     CeilDiv(CountItems(tile), kThreadCount), kThreadCount, source);
  }

  const op::Window& window_;
  View x_;
  const Epilogue& epilogue_;
  const Planner& planner_;
};

}  // namespace

void Lower(const op::Pool& pool, const FusionRegion& region, Planner& planner) {
  const View x = planner.GetView(region.producer->input(0));
  WindowBody body;
  if (pool.kind == op::Pool::Kind::kMax) {
    body.identity = x.storage == StorageType::kUint8 ? "0" : "-INFINITY";
    body.prepare = fmt::format("EACH x[e] = inside ? x[e] : {};", body.identity);
    body.accumulate = "EACH v[e] = fmax(v[e], x[e]);";
  } else {
    std::string is_counted = pool.kind == op::Pool::Kind::kMean ? "inside" : "true";
    for (size_t axis = 0; axis < pool.window.size(); ++axis) {
      is_counted +=
          fmt::format(" && c{} < {}", axis, x.shape[axis + 1] + pool.window[axis].after.number());
    }
    body.accumulate = fmt::format("counts[t] += {};\nEACH v[e] += x[e];", is_counted);
    body.normalize = "EACH v[e] /= max(counts[t], 1);";
  }
  const Epilogue epilogue(region, planner);
  planner.Emit(
      {.summary = fmt::format("{} pool{}", GetName(pool.kind), epilogue.summary()),
       .kernels = WindowEmitter(pool.window, x, epilogue, planner).EmitKernels([&](KernelEmitter&) {
         return body;
       })});
}

bool IsDepthwise(const Node& layer, int64_t groups) {
  // Up to this many int8 multiply-adds accumulate exactly in float32.
  constexpr int64_t kMaxTaps = 512;
  const Shape weights = GetShape(layer.input(1));
  return groups > 1 && weights.size() > 2 && weights.front() == groups && weights.back() == 1 &&
         CountElements(weights) <= groups * kMaxTaps && HasConstantParameters(layer);
}

void LowerDepthwise(const op::Window& window, const FusionRegion& region, Planner& planner) {
  const Node& layer = *region.producer;
  const View x = planner.GetView(layer.input(0));
  const Value filters = layer.input(1);
  const int64_t channels = x.shape.back();
  const int64_t tap_count = CountElements(op::GetKernelShape(window));
  const bool is_integer = filters.dtype() == DType::kInt8;
  const View weights = planner.AddConstant(
      "depthwise", {&filters, 1}, {tap_count, channels},
      is_integer ? StorageType::kInt8 : planner.GetOperandStorage(layer), [=] {
        return Evaluate(op::Transpose{{1, 0}},
                        {LoadConstant(filters).Reshaped({channels, tap_count})})[0];
      });

  Epilogue epilogue(region, planner);
  epilogue.PrependAdd(planner.GetView(layer.input(2)));
  if (is_integer) epilogue.PrependMultiply(planner.GetView(layer.input(3)));
  const auto make_body = [&](KernelEmitter& emitter) {
    WindowBody body = {.accumulate = emitter.EmitLoad(weights, "w", "tap * CHANNELS + channel") +
                                     "EACH v[e] = fma(x[e], w[e], v[e]);"};
    if (is_integer) {
      body.prepare = emitter.EmitLoad(planner.GetView(layer.input(4)), "zero", "channel") +
                     "EACH x[e] = inside ? x[e] - zero[e] : 0;";
    }
    return body;
  };
  planner.Emit({.summary = "depthwise" + epilogue.summary(),
                .multiply_adds = CountElements(epilogue.result().shape) * tap_count,
                .kernels = WindowEmitter(window, x, epilogue, planner).EmitKernels(make_body)});
}

}  // namespace catamount::gpu
