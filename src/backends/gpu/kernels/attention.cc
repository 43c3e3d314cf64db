// Fused attention on NVIDIA's tensor cores. The score matrix stays in registers.

#include <algorithm>

#include "backends/gpu/kernels/operands.h"
#include "backends/gpu/lower.h"
#include "base/integer.h"
#include "base/shape.h"

namespace catamount::gpu {
namespace {

/// The extent of an mma.sync instruction along its rows and its sum, in fp16 elements.
constexpr int64_t kFragmentSize = 16;

// A warp owns 16 queries, and visits the keys in tiles of BN with an online softmax: it keeps each
// query's running maximum and sum, and rescales its output when the maximum grows. A lane holds two
// adjacent columns of rows lane / 4 and lane / 4 + 8 in every fragment of 8 columns.
//
// Rows in shared memory are padded by one chunk, which avoids bank conflicts.
constexpr std::string_view kAttentionSource = R"(
extern __shared__ __align__(1024) char memory[];
enum { QUERY_TILES = (QUERIES + BM - 1) / BM, KEY_TILES = (KEYS + BN - 1) / BN };
enum { KEY_PITCH = DEPTH_FRAGMENTS * 32 + 16, VALUE_PITCH = WIDTH_FRAGMENTS * 32 + 16 };
const unsigned batch = BLOCK / QUERY_TILES, first_query = BLOCK % QUERY_TILES * BM;
const unsigned lane = THREAD % 32, warp = THREAD / 32;
const unsigned query_tile = __cvta_generic_to_shared(memory);
auto locate_keys = [&](unsigned tile) { return query_tile + BM * KEY_PITCH + tile % 2 * BN * (KEY_PITCH + VALUE_PITCH); };
auto fetch_rows = [&](unsigned to, unsigned pitch, unsigned count, const f16* from, int stride, unsigned first,
                      unsigned end, unsigned length) {
  const unsigned chunks = pitch / 16 - 1;
  UNROLL for (unsigned start = 0; start < count * chunks; start += THREADS) {
    const unsigned row = (start + THREAD) / chunks, chunk = (start + THREAD) % chunks;
    if (start + THREADS <= count * chunks || row < count) {
      copy_async(to + row * pitch + chunk * 16, from + (int)(first + row) * stride + chunk * 8,
                 first + row < end && chunk * 8 < length);
    }
  }
};
auto fetch_tile = [&](unsigned tile) {
  if (tile < KEY_TILES) {
    fetch_rows(locate_keys(tile), KEY_PITCH, BN, $keys, tile * BN, KEYS, DEPTH);
    fetch_rows(locate_keys(tile) + BN * KEY_PITCH, VALUE_PITCH, BN, $values, tile * BN, KEYS, WIDTH);
  }
  commit_copies();
};
WAIT_FOR_PREDECESSOR;
fetch_rows(query_tile, KEY_PITCH, BM, $queries, first_query, QUERIES, DEPTH);
fetch_tile(0);
fetch_tile(1);

const bool has_queries = first_query + warp * 16 < QUERIES;
const unsigned upper_query = first_query + warp * 16 + lane / 4;
float output[WIDTH_FRAGMENTS * 2][4] = {}, maxima[2] = {-INFINITY, -INFINITY}, totals[2] = {};
NO_UNROLL for (unsigned tile = 0; tile < KEY_TILES; ++tile) {
  wait_for_copies<1>();
  BARRIER;
  if (has_queries) {
    float scores[BN / 8][4] = {};
    UNROLL for (int k = 0; k < DEPTH_FRAGMENTS; ++k) {
      unsigned a[4], b[4];
      load_fragments(a, query_tile + (warp * 16 + lane % 16) * KEY_PITCH + k * 32 + lane / 16 * 16);
      UNROLL for (int j = 0; j < BN / 16; ++j) {
        load_fragments(b, locate_keys(tile) + (j * 16 + lane / 16 * 8 + lane % 8) * KEY_PITCH + k * 32 + lane / 8 % 2 * 16);
        multiply_fragments(scores[2 * j], a, b);
        multiply_fragments(scores[2 * j + 1], a, b + 2);
      }
    }
    UNROLL for (int half = 0; half < 2; ++half) {
      const int query = min(upper_query + half * 8, QUERIES - 1u);
      float maximum = maxima[half];
      UNROLL for (int t = 0; t < BN / 4; ++t) {
        const int key = tile * BN + t / 2 * 8 + lane % 4 * 2 + t % 2;
        float& score = scores[t / 2][half * 2 + t % 2];
        score = (KEY_TILES - 1) * BN + t / 2 * 8 + 8 <= KEYS || key < KEYS ? score * $scale $bias : -INFINITY;
        maximum = fmax(maximum, score);
      }
      maximum = fmax(maximum, SHUFFLE(maximum, 1));
      maximum = fmax(maximum, SHUFFLE(maximum, 2));
      // A mask may hide every key so far.
      const float shift = maximum == -INFINITY ? 0 : maximum;
      const float rescale = FAST_EXP(maxima[half] - shift);
      maxima[half] = maximum;
      totals[half] *= rescale;
      UNROLL for (int t = 0; t < BN / 4; ++t) {
        float& score = scores[t / 2][half * 2 + t % 2];
        totals[half] += score = FAST_EXP(score - shift);
      }
      UNROLL for (int t = 0; t < WIDTH_FRAGMENTS * 4; ++t) output[t / 2][half * 2 + t % 2] *= rescale;
    }
    UNROLL for (int j = 0; j < BN / 16; ++j) {
      unsigned a[4], b[4];
      UNROLL for (int t = 0; t < 4; ++t) {
        a[t] = pack_halves(scores[2 * j + t / 2][t % 2 * 2], scores[2 * j + t / 2][t % 2 * 2 + 1]);
      }
      UNROLL for (int n = 0; n < WIDTH_FRAGMENTS; ++n) {
        load_transposed_fragments(b, locate_keys(tile) + BN * KEY_PITCH + (j * 16 + lane % 16) * VALUE_PITCH + n * 32 + lane / 16 * 16);
        multiply_fragments(output[2 * n], a, b);
        multiply_fragments(output[2 * n + 1], a, b + 2);
      }
    }
  }
  if (KEY_TILES > 2) BARRIER;
  fetch_tile(tile + 2);
}

UNROLL for (int half = 0; half < 2; ++half) {
  totals[half] += SHUFFLE(totals[half], 1);
  const float inverse = 1 / (totals[half] + SHUFFLE(totals[half], 2));
  UNROLL for (int t = 0; t < WIDTH_FRAGMENTS * 4; t += V) {
    const unsigned query = upper_query + half * 8, column = t / 2 * 8 + lane % 4 * 2 + t % 2;
    if (query >= QUERIES || column >= WIDTH) continue;
    const unsigned i = (batch * QUERIES + query) * WIDTH + column;
    float v[V];
    EACH v[e] = output[t / 2][half * 2 + t % 2 + e] * inverse;
    $epilogue
  }
}
)";

struct AttentionOperands {
  View queries;
  View keys;
  View values;
  std::optional<View> bias;  ///< Broadcast to the shape of the scores.
  float scale = 1;
};

/// `query_tile` is BM. The keys are split evenly into tiles of at most `max_key_tile`.
Kernel EmitAttentionKernel(const AttentionOperands& operands, int64_t query_tile,
                           int64_t max_key_tile, const Epilogue& epilogue, const Planner& planner) {
  const int batch_rank = operands.queries.rank() - 2;
  const int64_t query_count = operands.queries.shape[batch_rank];
  const int64_t key_count = operands.keys.shape[batch_rank];
  const int64_t key_tile =
      RoundUp(CeilDiv(key_count, CeilDiv(key_count, max_key_tile)), kFragmentSize);
  const int64_t width = epilogue.result().shape.back();
  const int64_t depth_fragments = CeilDiv(operands.keys.shape.back(), kFragmentSize);
  const int64_t width_fragments = CeilDiv(width, kFragmentSize);

  KernelEmitter emitter(planner, FitVectorWidth(width, 2));
  emitter.DefineConstants({{"BM", query_tile},
                           {"BN", key_tile},
                           {"QUERIES", query_count},
                           {"KEYS", key_count},
                           {"DEPTH", operands.keys.shape.back()},
                           {"WIDTH", width},
                           {"DEPTH_FRAGMENTS", depth_fragments},
                           {"WIDTH_FRAGMENTS", width_fragments}});
  const auto format_rows = [&](const View& view) {
    return fmt::format("{} + {}, {}", emitter.GetPointerName(view),
                       EmitOffset(view, 0, batch_rank, "batch"), view.strides[batch_rank]);
  };
  std::string bias;
  if (const auto& view = operands.bias) {
    bias = "+ " + emitter.EmitReadAtOffset(
                      *view, fmt::format("{} + query * {} + key * {}",
                                         EmitOffset(*view, 0, batch_rank, "batch"),
                                         view->strides[batch_rank], view->strides.back()));
  }
  const std::string source =
      ExpandTemplate(kAttentionSource, {{"queries", format_rows(operands.queries)},
                                        {"keys", format_rows(operands.keys)},
                                        {"values", format_rows(operands.values)},
                                        {"scale", EmitFloatLiteral(operands.scale)},
                                        {"bias", bias},
                                        {"epilogue", epilogue.EmitComputeAndStore(emitter, "i")}});
  const int64_t batch_count = ComputeProduct(std::span(operands.queries.shape).first(batch_rank));
  Kernel kernel = std::move(emitter).Finish(fmt::format("{}x{}", query_tile, key_tile),
                                            batch_count * CeilDiv(query_count, query_tile),
                                            query_tile / kFragmentSize * 32, source);
  const auto get_pitch = [](int64_t fragment_count) {
    return (2 * fragment_count + 1) * kChunkBytes;
  };
  const int64_t resident_keys = (key_count > key_tile ? 2 : 1) * key_tile;
  kernel.shared_bytes = (query_tile + resident_keys) * get_pitch(depth_fragments) +
                        resident_keys * get_pitch(width_fragments);
  return kernel;
}

}  // namespace

Shape GetScoreShape(const Node& attention) {
  Shape shape = GetShape(attention.input(0));
  shape.back() = GetShape(attention.input(1))[shape.size() - 2];
  return shape;
}

bool CanFuseAttention(const Node& node, Planner& planner) {
  constexpr int64_t kMaxHeadSize = 128;
  return UsesTensorCores(StorageType::kFloat16, planner) &&
         std::ranges::all_of(std::span(node.inputs()).first(3), [&](Value operand) {
           const View view = planner.GetView(operand);
           return view.storage == StorageType::kFloat16 && view.shape.back() <= kMaxHeadSize;
         });
}

void EmitFusedAttention(const op::Attention& attention, const FusionRegion& region,
                        Planner& planner) {
  const Node& node = *region.producer;
  const auto align = [&](int index) {
    return AlignOperand(planner.GetView(node.input(index)), StorageType::kFloat16, planner);
  };
  AttentionOperands operands = {
      .queries = align(0), .keys = align(1), .values = align(2), .scale = attention.scale};
  const Shape score_shape = GetScoreShape(node);
  if (node.inputs().size() == 4)
    operands.bias = planner.GetView(node.input(3)).BroadcastTo(score_shape);

  const Epilogue epilogue(region, planner);
  Step step = {.summary = "f16 attention" + epilogue.summary(),
               .multiply_adds = CountElements(score_shape) *
                                (GetShape(node.input(0)).back() + GetShape(node.result()).back())};
  for (const auto& [query_tile, max_key_tile] :
       {std::pair{64, 64}, {64, 128}, {112, 64}, {112, 128}, {32, 128}}) {
    Kernel kernel = EmitAttentionKernel(operands, query_tile, max_key_tile, epilogue, planner);
    if (kernel.shared_bytes <= planner.properties().shared_bytes)
      step.kernels.push_back(std::move(kernel));
  }
  planner.Emit(std::move(step));
}

}  // namespace catamount::gpu
