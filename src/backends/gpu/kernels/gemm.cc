#include "backends/gpu/kernels/gemm.h"

#include <algorithm>
#include <bit>

namespace catamount::gpu {
namespace {

// A thread accumulates a TM x TN tile. Consecutive threads load consecutive k, so loads coalesce.
constexpr std::string_view kTiledSource = R"(
SHARED $sum xs[BK][BM + 4];
SHARED $sum ws[BK][BN + 4];
enum { COLUMN_TILES = (N + BN - 1) / BN, ROW_TILES = (M + BM - 1) / BM };
const unsigned n0 = BLOCK % COLUMN_TILES * BN;
const unsigned m0 = BLOCK / COLUMN_TILES % ROW_TILES * BM;
const unsigned batch = BLOCK / COLUMN_TILES / ROW_TILES;
const unsigned column = THREAD % (BN / TN) * TN;
const unsigned row = THREAD / (BN / TN) * TM;
$sum tile[TM][TN];
UNROLL for (int t = 0; t < TM * TN; ++t) tile[t / TN][t % TN] = 0;
WAIT_FOR_PREDECESSOR;
for (unsigned k0 = 0; k0 < K; k0 += BK) {
  const unsigned k = k0 + THREAD % BK;
  UNROLL for (unsigned r = 0; r < BM; r += THREADS / BK) {
    const unsigned m = min(m0 + r + THREAD / BK, M - 1u);
    $x
    xs[THREAD % BK][r + THREAD / BK] = k >= K ? 0 : inside ? $read_x : $padding;
  }
  UNROLL for (unsigned r = 0; r < BN; r += THREADS / BK) {
    const unsigned n = min(n0 + r + THREAD / BK, N - 1u);
    ws[THREAD % BK][r + THREAD / BK] = k >= K ? 0 : $read_w;
  }
  BARRIER;
  for (int d = 0; d < BK; ++d) {
    UNROLL for (int t = 0; t < TM * TN; ++t) {
      const $sum a = xs[d][row + t / TN], b = ws[d][column + t % TN], c = tile[t / TN][t % TN];
      tile[t / TN][t % TN] = $multiply_add;
    }
  }
  BARRIER;
}
UNROLL for (int t = 0; t < TM * TN; t += V) {
  const unsigned m = m0 + row + t / TN, n = n0 + column + t % TN;
  if (m >= M || n >= N) continue;
  $sum sums[V];
  EACH sums[e] = tile[t / TN][t % TN + e];
  const unsigned i = $index;
  $result
  $epilogue
}
)";

}  // namespace

int64_t ImplicitGemm::CountTiles(int64_t tile_rows, int64_t tile_columns) const {
  return batch_count() * CeilDiv(row_count(), tile_rows) * CeilDiv(column_count(), tile_columns);
}

int64_t ImplicitGemm::row_count() const {
  const size_t sample_axes = x.rank() - batch_axes - window.size() - 1;
  return ComputeProduct(std::span(x.shape).subspan(batch_axes, sample_axes)) *
         ComputeProduct(positions);
}

GemmSnippets::GemmSnippets(const ImplicitGemm& gemm, KernelEmitter& emitter)
    : sum(gemm.integers ? "int" : "float"), zero("batch * DEPTH + k % DEPTH") {
  const int axes = gemm.batch_axes;
  emitter.DefineConstants({{"M", gemm.row_count()},
                           {"N", gemm.column_count()},
                           {"K", gemm.reduction_length()},
                           {"DEPTH", gemm.x.shape.back()}});
  const int64_t row_taps = gemm.window.empty() ? 1 : gemm.window.back().size;
  x = EmitWindowOffset(gemm.x, axes, gemm.window, gemm.positions, "m",
                       fmt::format("k / DEPTH / {}", row_taps),
                       fmt::format("k / DEPTH % {}", row_taps)) +
      fmt::format("const int from = {} + at + (int)(k % DEPTH) * {};\n",
                  EmitOffset(gemm.x, 0, axes, "batch"), gemm.x.strides.back());
  w = fmt::format("{} + (int)n * {} + (int)k * {}", EmitOffset(gemm.w, 0, axes, "batch"),
                  gemm.w.strides[axes], gemm.w.strides.back());
  index = gemm.grouped ? fmt::format("(m * {} + batch) * N + n", gemm.batch_count())
                       : "(batch * M + m) * N + n";
  result = "float v[V];\nEACH v[e] = sums[e]";
  if (gemm.integers) {
    result += " - " + emitter.GetPointerName(gemm.integers->offsets) + "[batch * N + n + e]";
  }
  result += ";";
}

Kernel EmitTiledGemm(const ImplicitGemm& gemm, const Epilogue& epilogue, const Planner& planner) {
  constexpr int64_t kDepth = 16;
  constexpr int64_t kThreadTile = 4;
  const int64_t columns = std::clamp<int64_t>(
      static_cast<int64_t>(std::bit_ceil<uint64_t>(gemm.column_count())), 16, 64);
  const bool fills_device = gemm.CountTiles(64, columns) >= planner.properties().processor_count;
  const int64_t rows = fills_device && gemm.row_count() > 32 ? 64 : 32;

  KernelEmitter emitter(planner, FitVectorWidth(gemm.column_count(), kThreadTile));
  emitter.DefineConstants(
      {{"BM", rows}, {"BN", columns}, {"BK", kDepth}, {"TM", kThreadTile}, {"TN", kThreadTile}});
  const GemmSnippets snippets(gemm, emitter);
  const std::string padding =
      gemm.integers ? emitter.EmitReadAtOffset(gemm.integers->zero_points, snippets.zero) : "0";
  const std::string source =
      ExpandTemplate(kTiledSource, {{"sum", snippets.sum},
                                    {"x", snippets.x},
                                    {"read_x", emitter.EmitReadAtOffset(gemm.x, "from")},
                                    {"padding", padding},
                                    {"read_w", emitter.EmitReadAtOffset(gemm.w, snippets.w)},
                                    {"multiply_add", gemm.integers ? "a * b + c" : "fma(a, b, c)"},
                                    {"index", snippets.index},
                                    {"result", snippets.result},
                                    {"epilogue", epilogue.EmitComputeAndStore(emitter, "i")}});
  return std::move(emitter).Finish(fmt::format("tiled {}x{}", rows, columns),
                                   gemm.CountTiles(rows, columns),
                                   rows * columns / (kThreadTile * kThreadTile), source);
}

}  // namespace catamount::gpu
