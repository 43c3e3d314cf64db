// Reduction kernels: reductions, ArgMax, softmax and normalization along any axes.

#include <algorithm>
#include <bit>

#include "backends/gpu/lower.h"
#include "base/integer.h"
#include "base/shape.h"

namespace catamount::gpu {
namespace {

// A block reduces LANES lines with SPAN threads each. A line has W results: 1 if the last axis is
// reduced, or else V. A thread reads ROUNDS vectors of its line.
constexpr std::string_view kReductionSource = R"(
SHARED float partial[W][THREADS];
const unsigned index_in_line = THREAD / STRIDE % SPAN;
const unsigned line = BLOCK * LANES + THREAD / (STRIDE == 1 ? SPAN : 1) % LANES;
const bool active = line < LINES;
const unsigned kept = active ? line * W : 0;
const unsigned first = $first;
float cache[CACHED_ROUNDS][V];
WAIT_FOR_PREDECESSOR;
$passes)";

// The load is unconditional, so that those of several rounds are in flight together.
constexpr std::string_view kSweepSource = R"(
$unroll for (unsigned round = 0; round < ROUNDS; ++round) {
  const unsigned position = (round * SPAN + index_in_line) * (V / W);
  const unsigned r = min(position, (unsigned)(LENGTH - V / W));
  const unsigned i = first + $offset;
  $load
  if (ROUNDS * SPAN * (V / W) == LENGTH || position < LENGTH) {
    $body
  }
})";

// A butterfly reduction, which leaves the result in every thread of the line. It uses shuffles
// within a warp, and shared memory between warps.
constexpr std::string_view kPassSource = R"(
float $name[W];
UNROLL for (int e = 0; e < W; ++e) $name[e] = $identity;
$sweep
UNROLL for (unsigned distance = STRIDE; distance < SPAN * STRIDE && distance < WARP; distance *= 2) {
  UNROLL for (int e = 0; e < W; ++e) {
    const float a = $name[e], b = SHUFFLE(a, distance);
    $name[e] = $combine;
  }
}
for (unsigned distance = STRIDE < WARP ? WARP : STRIDE; distance < SPAN * STRIDE; distance *= 2) {
  UNROLL for (int e = 0; e < W; ++e) partial[e][THREAD] = $name[e];
  BARRIER;
  UNROLL for (int e = 0; e < W; ++e) {
    const float a = $name[e], b = partial[e][THREAD ^ distance];
    $name[e] = $combine;
  }
  BARRIER;
}
)";

/// The identity element, and the expression that combines the partial results `a` and `b`.
struct Monoid {
  const char* identity;
  const char* combine;
};
constexpr Monoid kSum = {"0", "a + b"};
constexpr Monoid kMax = {"-INFINITY", "fmax(a, b)"};
constexpr Monoid kMin = {"INFINITY", "fmin(a, b)"};
constexpr Monoid kProduct = {"1", "a * b"};

int64_t RoundUpToPowerOfTwo(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(value));
}

/// Emits a kernel of one or more passes, each of which reduces `x` along `axes`.
class Reduction {
 public:
  Reduction(const View& x, const Axes& axes, const Epilogue& epilogue, Planner& planner)
      : x_(x),
        order_(x.WithContiguousShape(x.shape).Permute(op::Transpose::MoveAxesLast(axes, x.rank()))),
        split_(x.rank() - static_cast<int>(axes.size())),
        along_last_(!axes.empty() && axes.back() == x.rank() - 1),
        // A line with a single result has no vector to store.
        emitter_(planner, epilogue.result().shape == x.shape || !along_last_
                              ? epilogue.GetVectorWidth(x.rank() == 0 ? 1 : x.shape.back())
                              : 1),
        epilogue_(epilogue),
        planner_(planner) {
    ChooseGeometry();
    if (is_cached_) {
      passes_ = EmitLoop(emitter_.EmitLoad(x_, "x", "i"), "EACH cache[round][e] = x[e];");
    }
  }

  /// Declares `name`[W], the reduction of `term` over all positions `r`. `term` may use x[e] and r.
  void AddPass(const std::string& name, const Monoid& monoid, std::string_view term) {
    const std::string body =
        fmt::format("EACH {{ const float a = {0}[e % W], b = {1}; {0}[e % W] = {2}; }}", name, term,
                    monoid.combine);
    passes_ += ExpandTemplate(kPassSource, {{"name", name},
                                            {"identity", monoid.identity},
                                            {"sweep", EmitSweep(body)},
                                            {"combine", monoid.combine}});
  }

  /// Emit the step, which stores `formula` for each line, or for each element of x.
  void EmitPerLine(std::string_view summary, std::string_view formula) && {
    passes_ +=
        fmt::format("if (active && index_in_line == 0) {{\n{}}}\n", EmitResult(formula, "kept"));
    Emit(summary);
  }
  void EmitPerElement(std::string_view summary, std::string_view formula) && {
    passes_ += "if (active) {" + EmitSweep(EmitResult(formula, "i")) + "}\n";
    Emit(summary);
  }

 private:
  /// Divides the lines among threads and blocks, and defines the kernel's constants.
  void ChooseGeometry() {
    constexpr int64_t kMaxCachedRounds = 8;
    const int64_t width = emitter_.width();
    const int64_t result_count = along_last_ ? 1 : width;
    const int64_t length = ComputeProduct(std::span(order_.shape).subspan(split_));
    const int64_t line_count = CountElements(x_.shape) / length / result_count;
    const int64_t vector_count = length / (width / result_count);
    // An OpenCL device need not support more than 256 threads per block.
    thread_count_ = planner_.properties().is_cuda() && vector_count >= 2048 ? 512 : 256;
    // Adjacent threads must together read a whole 32-byte sector.
    const int64_t min_adjacent_threads = CeilDiv(32, width * x_.element_size());
    // A line gets more threads as long as that raises occupancy or keeps each thread's loop short.
    const int64_t useful_span = std::max(
        {CeilDiv(planner_.properties().processor_count * 1024, line_count),
         CeilDiv(vector_count, along_last_ ? 4 : 32), along_last_ ? 2 * min_adjacent_threads : 1});
    const int64_t max_span =
        along_last_
            ? thread_count_
            : thread_count_ / std::min(min_adjacent_threads, RoundUpToPowerOfTwo(line_count));
    const int64_t span =
        std::min(RoundUpToPowerOfTwo(std::min(useful_span, vector_count)), max_span);
    const int64_t lanes = thread_count_ / span;
    const int64_t round_count = CeilDiv(vector_count, span);
    is_cached_ = round_count <= kMaxCachedRounds;
    block_count_ = CeilDiv(line_count, lanes);
    emitter_.DefineConstants({{"W", result_count},
                              {"LENGTH", length},
                              {"LINES", line_count},
                              {"SPAN", span},
                              {"LANES", lanes},
                              {"STRIDE", along_last_ ? 1 : lanes},
                              {"ROUNDS", round_count},
                              {"CACHED_ROUNDS", is_cached_ ? round_count : 1}});
  }

  std::string EmitLoop(const std::string& load, const std::string& body) const {
    return ExpandTemplate(kSweepSource, {{"unroll", is_cached_ ? "UNROLL" : "UNROLL_LOADS"},
                                         {"offset", EmitOffset(order_, split_, order_.rank(), "r")},
                                         {"load", load},
                                         {"body", body}});
  }

  /// Emits a loop that runs `body` on each of the thread's vectors x[V].
  std::string EmitSweep(const std::string& body) {
    return EmitLoop(is_cached_ ? "const float* x = cache[round];" : emitter_.EmitLoad(x_, "x", "i"),
                    body);
  }

  std::string EmitResult(std::string_view formula, std::string_view index) {
    return fmt::format("float v[V];\nEACH v[e] = {};\n{}", formula,
                       epilogue_.EmitComputeAndStore(emitter_, index));
  }

  void Emit(std::string_view summary) {
    const std::string source = ExpandTemplate(
        kReductionSource, {{"first", EmitOffset(order_, 0, split_, "kept")}, {"passes", passes_}});
    planner_.Emit(
        {.summary = std::string(summary) + epilogue_.summary(),
         .kernels = {std::move(emitter_).Finish("", block_count_, thread_count_, source)}});
  }

  View x_;
  /// The indices of x, with the kept axes before `split_` and the reduced ones after.
  View order_;
  int split_;
  bool along_last_;
  KernelEmitter emitter_;
  const Epilogue& epilogue_;
  Planner& planner_;
  int64_t thread_count_ = 0;
  int64_t block_count_ = 0;
  bool is_cached_ = false;  ///< Whether a thread keeps its part of the line in registers.
  std::string passes_;
};

}  // namespace

void Lower(const op::Reduce& reduce, const FusionRegion& region, Planner& planner) {
  constexpr std::array kMonoids = {kSum, kSum, kMax, kMin, kProduct};
  const Epilogue epilogue(region, planner);
  Reduction reduction(planner.GetView(region.producer->input(0)), reduce.axes, epilogue, planner);
  reduction.AddPass("total", kMonoids[static_cast<size_t>(reduce.kind)], "x[e]");
  std::move(reduction).EmitPerLine(GetName(reduce.kind), reduce.kind == op::Reduce::Kind::kMean
                                                             ? "total[e] / LENGTH"
                                                             : "total[e]");
}

void Lower(const op::ArgReduce& arg_reduce, const FusionRegion& region, Planner& planner) {
  const Epilogue epilogue(region, planner);
  Reduction reduction(planner.GetView(region.producer->input(0)), {arg_reduce.axis}, epilogue,
                      planner);
  reduction.AddPass("best", arg_reduce.largest ? kMax : kMin, "x[e]");
  // A NaN at index 0 wins, as in the reference ArgMax.
  reduction.AddPass(
      "arg", kMin,
      fmt::format("r == 0 && x[e] != x[e] ? -INFINITY : x[e] == best[e] ? {}(float)r : INFINITY",
                  arg_reduce.select_last_index ? "-" : ""));
  std::move(reduction).EmitPerLine("arg reduce", "isinf(arg[e]) ? 0 : fabs(arg[e])");
}

void Lower(const op::Normalize& normalize, const FusionRegion& region, Planner& planner) {
  const Epilogue epilogue(region, planner);
  Reduction reduction(planner.GetView(region.producer->input(0)), normalize.axes, epilogue,
                      planner);
  const std::string deviation = "(x[e] - sum[e % W] / LENGTH)";
  reduction.AddPass("sum", kSum, "x[e]");
  reduction.AddPass("squares", kSum, deviation + " * " + deviation);
  std::move(reduction).EmitPerElement(
      "normalize", fmt::format("{} * rsqrt(squares[e % W] / LENGTH + {})", deviation,
                               EmitFloatLiteral(normalize.epsilon)));
}

void EmitSoftmax(const op::Softmax& softmax, const View& x, const Epilogue& epilogue,
                 Planner& planner) {
  Reduction reduction(x, {softmax.axis}, epilogue, planner);
  reduction.AddPass("maximum", kMax, "x[e]");
  reduction.AddPass("sum", kSum, "exp(x[e] - maximum[e % W])");
  std::move(reduction).EmitPerElement(
      "softmax", softmax.log ? "x[e] - maximum[e % W] - log(sum[e % W])"
                             : "exp(x[e] - maximum[e % W]) * (1 / sum[e % W])");
}

void Lower(const op::Softmax& softmax, const FusionRegion& region, Planner& planner) {
  EmitSoftmax(softmax, planner.GetView(region.producer->input(0)), Epilogue(region, planner),
              planner);
}

}  // namespace catamount::gpu
