// GEMM on NVIDIA's tensor cores. Sizes are in bytes, so that one template serves fp16 and int8: a
// main loop step covers 128 bytes of k, and an MMA instruction covers 32.

#include <fmt/ranges.h>

#include <algorithm>

#include "backends/gpu/kernels/gemm.h"
#include "backends/gpu/kernels/operands.h"
#include "base/integer.h"

namespace catamount::gpu {
namespace {

constexpr int64_t kStepBytes = 128;
/// Padding elements after each row of the output tile in shared memory, against bank conflicts.
constexpr int64_t kRowPadding = 8;

// cp.async fills a ring buffer of STAGES stages. In a stage, chunk c of row r is at the swizzled
// position c ^ r % 8, which avoids bank conflicts and is the layout that wgmma expects.
//
// The accumulators then pass through shared memory, so that the epilogue's accesses coalesce. With
// split-K, each of a cluster's SPLIT blocks sums a part of k and stores a part of the output tile.
constexpr std::string_view kTensorCoreSource = R"(
extern __shared__ __align__(1024) char memory[];
enum { COLUMN_TILES = (N + BN - 1) / BN, ROW_TILES = (M + BM - 1) / BM, STAGE_BYTES = (BM + BN) * 128 };
enum { WARP_ROWS = THREADS / 32 / WARP_COLUMNS, MI = BM / 16 / WARP_ROWS, NI = BN / 8 / WARP_COLUMNS };
enum { PREFETCH = STAGES >= STEPS ? STEPS : STAGES - 1 - LAG };
const unsigned ring = __cvta_generic_to_shared(memory);
const unsigned split = BLOCK % SPLIT;
const unsigned n0 = BLOCK / SPLIT % COLUMN_TILES * BN;
const unsigned m0 = BLOCK / SPLIT / COLUMN_TILES % ROW_TILES * BM;
const unsigned batch = BLOCK / SPLIT / COLUMN_TILES / ROW_TILES;
const unsigned lane = THREAD % 32, warp = THREAD / 32;

const unsigned swizzled = ring + THREAD / 8 * 128 + (THREAD ^ THREAD / 8) % 8 * 16;
auto get_k = [&](unsigned step) { return ((split * STEPS + step) * 8 + THREAD % 8) * CHUNK; };
auto fetch_w = [&](unsigned step, unsigned stage) {
  const bool in_range = SPLIT * STEPS * 8 * CHUNK == K || get_k(step) < K;
  const unsigned k = in_range ? get_k(step) : 0;
  UNROLL for (unsigned r = 0; r < BN; r += THREADS / 8) {
    const unsigned n = min(n0 + r + THREAD / 8, N - 1u);
    copy_async(swizzled + stage * STAGE_BYTES + (BM + r) * 128, $weights + ($w), in_range);
  }
};
auto fetch_x = [&](unsigned step, unsigned stage) {
  const bool in_range = SPLIT * STEPS * 8 * CHUNK == K || get_k(step) < K;
  const unsigned k = in_range ? get_k(step) : 0;
  UNROLL for (unsigned r = 0; r < (BM < M ? BM : M); r += THREADS / 8) {
    const unsigned m = min(m0 + r + THREAD / 8, M - 1u);
    $x
    copy_async(swizzled + stage * STAGE_BYTES + r * 128, $source);
  }
};

$sum tile[MI][NI * 4] = {};
if (!CONSTANT_WEIGHTS) WAIT_FOR_PREDECESSOR;
for (unsigned step = 0; step < PREFETCH; ++step) fetch_w(step, step);
if (CONSTANT_WEIGHTS) WAIT_FOR_PREDECESSOR;
for (unsigned step = 0; step < PREFETCH; ++step) {
  fetch_x(step, step);
  commit_copies();
}
NO_UNROLL for (unsigned step = 0; step < STEPS; ++step) {
  wait_for_copies<PREFETCH - 1>();
  const unsigned xs = ring + step % STAGES * STAGE_BYTES, ws = xs + BM * 128;
  auto fetch_next = [&] {
    if (step + PREFETCH < STEPS) {
      fetch_w(step + PREFETCH, (step + PREFETCH) % STAGES);
      fetch_x(step + PREFETCH, (step + PREFETCH) % STAGES);
    }
    commit_copies();
  };
  $multiply
}
$drain
BARRIER;

enum { PITCH = BN + PADDING };
$sum* staged = ($sum*)memory;
UNROLL for (int t = 0; t < MI * NI * 2; ++t) {
  const int mi = t / (NI * 2), ni = t / 2 % NI, lower = t % 2;
  const unsigned row = (mi * WARP_ROWS + warp % WARP_ROWS) * 16 + lane / 4 + lower * 8;
  const unsigned column = (warp / WARP_ROWS * NI + ni) * 8 + lane % 4 * 2;
  Pack<$sum, 2> pair;
  pair.each[0] = tile[mi][ni * 4 + lower * 2];
  pair.each[1] = tile[mi][ni * 4 + lower * 2 + 1];
  *(Word<8>*)(staged + row * PITCH + column) = pair.all;
}
$barrier

// A thread's loads all come before its stores, so that they are in flight together.
enum { VECTORS = (BM < M ? BM : M) * BN / V, BLOCK_VECTORS = (VECTORS + SPLIT - 1) / SPLIT };
enum { ROUNDS = (BLOCK_VECTORS + THREADS - 1) / THREADS, BATCHED = ROUNDS < 4 ? ROUNDS : 4 };
NO_UNROLL for (unsigned round = 0; round < ROUNDS; round += BATCHED) {
  float results[BATCHED][V];
  unsigned indices[BATCHED];
  bool is_valid[BATCHED];
  UNROLL for (int t = 0; t < BATCHED; ++t) {
    const unsigned local_index = (round + t) * THREADS + THREAD;
    const unsigned vector = min(split * BLOCK_VECTORS + local_index, VECTORS - 1u);
    const unsigned row = vector / (BN / V), column = vector % (BN / V) * V;
    is_valid[t] = local_index < BLOCK_VECTORS && split * BLOCK_VECTORS + local_index < VECTORS && m0 + row < M && n0 + column < N;
    const unsigned m = min(m0 + row, M - 1u), n = min(n0 + column, (unsigned)(N - V));
    $sum sums[V];
    UNROLL for (int rank = 0; rank < SPLIT; ++rank) {
      Pack<$sum, V> partial;
      partial.all = *(const Word<4 * V>*)$staged_at;
      EACH sums[e] = rank == 0 ? partial.each[e] : sums[e] + partial.each[e];
    }
    const unsigned i = indices[t] = $index;
    $result
    $compute
    EACH results[t][e] = v[e];
  }
  UNROLL for (int t = 0; t < BATCHED; ++t) {
    if (!is_valid[t]) continue;
    $store
  }
}
$exit_barrier
)";

constexpr std::string_view kWarpSource = R"(
BARRIER;
fetch_next();
auto load_swizzled = [](unsigned* to, unsigned tile, unsigned row, unsigned chunk) {
  load_fragments(to, tile + row * 128 + (chunk ^ row % 8) * 16);
};
UNROLL for (int chunk = 0; chunk < 8; chunk += 2) {
  unsigned a[MI][4], b[NI * 2];
  UNROLL for (int mi = 0; mi < MI; ++mi) {
    load_swizzled(a[mi], xs, (mi * WARP_ROWS + warp % WARP_ROWS) * 16 + lane % 16, chunk + lane / 16);
  }
  UNROLL for (int ni = 0; ni < NI; ni += 2) {
    load_swizzled(b + ni * 2, ws, (warp / WARP_ROWS * NI + ni + lane / 16) * 8 + lane % 8, chunk + lane / 8 % 2);
  }
  UNROLL for (int t = 0; t < MI * NI; ++t) {
    const int mi = t / NI, ni = t % NI;
    multiply_fragments(tile[mi] + ni * 4, a[mi], b + ni * 2);
  }
})";

// A warp group multiplies 64 rows from shared memory while it prefetches. A matrix descriptor holds
// the address, the stride of 1024 bytes between groups of eight rows, and the swizzle mode.
constexpr std::string_view kWarpGroupSource = R"(
asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
BARRIER;
auto describe = [](unsigned address) { return address % 0x40000 / 16 | 1ull << 16 | 64ull << 32 | 1ull << 62; };
asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
UNROLL for (int t = 0; t < 4 * MI; ++t) {
  const int mi = t % MI, bytes = t / MI * 32;
  auto* d = tile[mi];
  asm volatile("wgmma.mma_async.sync.aligned.$shape {$numbers}, $tail;"
               : $registers
               : "l"(describe(xs + (mi * WARP_ROWS + warp / 4 * 4) * 16 * 128 + bytes)), "l"(describe(ws + bytes)));
}
asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
fetch_next();
asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(0 + LAG) : "memory");)";

constexpr std::string_view kDrainSource = R"(
asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
UNROLL for (int t = 0; t < MI * NI * 4; ++t) asm volatile("" : "+$kind"(tile[t / (NI * 4)][t % (NI * 4)]) :: "memory");)";

constexpr std::string_view kClusterBarrier =
    R"(asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");)";

struct Tile {
  int64_t rows;
  int64_t columns;
  int64_t thread_count;
  int64_t split = 1;

  int64_t stage_bytes() const { return (rows + columns) * kStepBytes; }
  int64_t output_bytes() const { return rows * (columns + kRowPadding) * 4; }
  /// The number of warps along N, for mma.sync.
  int64_t warp_columns() const { return columns < 64 ? 1 : std::max<int64_t>(columns / 64, 2); }
  /// Whether one block uses all registers of a multiprocessor.
  bool fills_processor() const { return rows * columns > 128 * 128; }
};

constexpr auto kTiles = std::to_array<Tile>({{64, 16, 128},
                                             {64, 32, 128},
                                             {64, 64, 128},
                                             {64, 128, 128},
                                             {128, 32, 128},
                                             {128, 64, 128},
                                             {128, 128, 256},
                                             {128, 256, 256},
                                             {256, 128, 256}});

class TensorCoreEmitter {
 public:
  TensorCoreEmitter(const ImplicitGemm& gemm, const Epilogue& epilogue, const Planner& planner)
      : gemm_(gemm), epilogue_(epilogue), planner_(planner), properties_(planner.properties()) {}

  int64_t CountSteps(const Tile& tile) const {
    return CeilDiv(gemm_.reduction_length() * gemm_.x.element_size(), kStepBytes * tile.split);
  }
  int64_t CountBlocks(const Tile& tile) const {
    return gemm_.CountTiles(tile.rows, tile.columns) * tile.split;
  }
  /// Leaves shared memory for a second block, of this kernel or of the next, unless the tile is
  /// large.
  int64_t CountStages(const Tile& tile) const {
    const int64_t available_bytes =
        properties_.shared_bytes / (tile.fills_processor() ? 1 : 2) - 2048;
    const int64_t max_stages = CountBlocks(tile) > 2 * properties_.processor_count ? 4 : 8;
    return std::min(CountSteps(tile),
                    std::clamp<int64_t>(available_bytes / tile.stage_bytes(), 3, max_stages));
  }
  int64_t GetSharedBytes(const Tile& tile) const {
    return std::max(CountStages(tile) * tile.stage_bytes(), tile.output_bytes());
  }

  /// Estimates the cycles of the multiprocessor with the most blocks.
  double EstimateCycles(const Tile& tile) const {
    constexpr double kBytesPerCycle = 40;
    constexpr double kSumsPerCycle = 24;  // Accumulators, for one main loop step.
    constexpr double kResultsPerCycle = 8;
    constexpr double kLatency = 1500;
    constexpr double kClusterLatency = 600;
    const auto area = static_cast<double>(tile.rows * tile.columns);
    const auto fetched =
        static_cast<double>((std::min(tile.rows, gemm_.row_count()) + tile.columns) * kStepBytes);
    const double step = std::max(fetched / kBytesPerCycle, area / kSumsPerCycle);
    const double block = static_cast<double>(CountSteps(tile)) * step + area / kResultsPerCycle +
                         (tile.split > 1 ? kClusterLatency : 0);
    const auto wave_count =
        static_cast<double>(CeilDiv(CountBlocks(tile), properties_.processor_count));
    return wave_count * (block + (tile.fills_processor() ? kLatency : kLatency / 8));
  }

  Kernel EmitKernel(const Tile& tile) const {
    const bool uses_wgmma = properties_.has_warp_groups();
    KernelEmitter emitter(planner_, epilogue_.GetVectorWidth(gemm_.column_count()));
    const bool has_constant_weights =
        planner_.GetBuffer(gemm_.w.buffer).kind == Buffer::Kind::kConstant;
    emitter.DefineConstants({{"BM", tile.rows},
                             {"BN", tile.columns},
                             {"SPLIT", tile.split},
                             {"STEPS", CountSteps(tile)},
                             {"STAGES", CountStages(tile)},
                             {"LAG", uses_wgmma && CountStages(tile) > 3 ? 1 : 0},
                             {"WARP_COLUMNS", uses_wgmma ? 1 : tile.warp_columns()},
                             {"CHUNK", kChunkBytes / gemm_.x.element_size()},
                             {"PADDING", kRowPadding},
                             {"CONSTANT_WEIGHTS", has_constant_weights ? 1 : 0}});
    const GemmSnippets snippets(gemm_, emitter);
    const std::string x = emitter.GetPointerName(gemm_.x) + " + from";
    const std::string copy_source =
        !gemm_.integers
            ? x + ", in_range && inside"
            : fmt::format("inside ? {} : {} + ({}), in_range", x,
                          emitter.GetPointerName(gemm_.integers->zero_points), snippets.zero);
    const std::string local_sums = "(staged + row * PITCH + column)";
    const bool is_split = tile.split > 1;
    const std::string source = ExpandTemplate(
        kTensorCoreSource,
        {{"sum", snippets.sum},
         {"weights", emitter.GetPointerName(gemm_.w)},
         {"w", snippets.w},
         {"x", snippets.x},
         {"source", copy_source},
         {"multiply", uses_wgmma ? EmitWarpGroupMultiply(tile) : std::string(kWarpSource)},
         {"drain",
          uses_wgmma ? ExpandTemplate(kDrainSource, {{"kind", GetRegisterConstraint()}}) : ""},
         {"barrier", std::string(is_split ? kClusterBarrier : "BARRIER;")},
         {"staged_at",
          is_split ? "__cluster_map_shared_rank(" + local_sums + ", rank)" : local_sums},
         {"index", snippets.index},
         {"result", snippets.result},
         {"compute", epilogue_.EmitCompute(emitter, "i")},
         {"store", emitter.EmitStore(epilogue_.result(), "results[t]", "indices[t]")},
         {"exit_barrier", std::string(is_split ? kClusterBarrier : "")}});
    Kernel kernel = std::move(emitter).Finish(
        fmt::format("tensor {}x{}{}", tile.rows, tile.columns,
                    is_split ? fmt::format("/{}", tile.split) : ""),
        CountBlocks(tile), tile.thread_count, source,
        is_split ? fmt::format("__cluster_dims__({}, 1, 1)", tile.split) : "");
    kernel.shared_bytes = GetSharedBytes(tile);
    return kernel;
  }

 private:
  std::string GetRegisterConstraint() const { return gemm_.integers ? "r" : "f"; }

  std::string EmitWarpGroupMultiply(const Tile& tile) const {
    const int64_t count = tile.columns / 2;
    std::vector<std::string> placeholders(count);
    std::vector<std::string> registers(count);
    for (int64_t i = 0; i < count; ++i) {
      placeholders[i] = fmt::format("%{}", i);
      registers[i] = fmt::format("\"+{}\"(d[{}])", GetRegisterConstraint(), i);
    }
    const bool integers = gemm_.integers.has_value();
    // The flags after the descriptors: accumulate and, for fp16, neither negate nor transpose.
    return ExpandTemplate(
        kWarpGroupSource,
        {{"shape",
          fmt::format("m64n{}{}", tile.columns, integers ? "k32.s32.u8.s8" : "k16.f32.f16.f16")},
         {"numbers", fmt::to_string(fmt::join(placeholders, ", "))},
         {"tail", fmt::format("%{}, %{}, 1{}", count, count + 1, integers ? "" : ", 1, 1, 0, 0")},
         {"registers", fmt::to_string(fmt::join(registers, ", "))}});
  }

  const ImplicitGemm& gemm_;
  const Epilogue& epilogue_;
  const Planner& planner_;
  const DeviceProperties& properties_;
};

}  // namespace

std::vector<Kernel> EmitTensorCoreGemms(const ImplicitGemm& gemm, const Epilogue& epilogue,
                                        const Planner& planner) {
  constexpr size_t kMaxCandidates = 6;
  const DeviceProperties& properties = planner.properties();
  const TensorCoreEmitter emitter(gemm, epilogue, planner);
  std::vector<Tile> tiles;
  for (Tile tile : kTiles) {
    for (; tile.split <= (properties.has_clusters() ? 8 : 1); tile.split *= 2) {
      const bool is_useful =
          tile.split == 1 || (emitter.CountSteps(tile) >= 2 &&
                              emitter.CountBlocks(tile) <= 4 * properties.processor_count);
      if (is_useful && emitter.GetSharedBytes(tile) <= properties.shared_bytes)
        tiles.push_back(tile);
    }
  }
  std::ranges::stable_sort(tiles, {},
                           [&](const Tile& tile) { return emitter.EstimateCycles(tile); });
  std::vector<Kernel> kernels;
  for (size_t i = 0; i < std::min(tiles.size(), kMaxCandidates); ++i) {
    kernels.push_back(emitter.EmitKernel(tiles[i]));
  }
  return kernels;
}

}  // namespace catamount::gpu
