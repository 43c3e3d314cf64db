// The MR x NR register tile of the dense GEMM microkernels, as a template over a `Dot` trait:
//
//   kArithmetic                         the operand types, and whether it uses FIP
//   kMaxVectors                         NR, in vectors
//   GetSpareRegisters(vectors)          the registers that a step needs beside the accumulators
//   Accumulate(sum, lhs, rhs)           the instruction, on one word in each lane
//   AccumulateTwo(sum, x0, w0, x1, w1)  optional: faster than two calls of Accumulate
//   Add(a, b)                           for FIP: the elementwise sum of two words
//
// Vectors of any element type are passed as float vectors.

// Highway includes this once for each target.
#if defined(CATAMOUNT_GEMM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CATAMOUNT_GEMM_INL_H_
#undef CATAMOUNT_GEMM_INL_H_
#else
#define CATAMOUNT_GEMM_INL_H_
#endif

#include <cstdlib>
#include <utility>

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/math-inl.h"
#include "backends/cpu/kernels/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {

/// Prefetches the next RHS into the L2 cache, a few bytes for each step along the depth.
struct RhsPrefetcher {
  uintptr_t next;
  uintptr_t step;

  /// Advances by `kSteps`, and prefetches at the first `kFetches` of them.
  template <int kSteps = 1, int kFetches = kSteps>
  HWY_INLINE void Advance() {
    Unroll<kFetches>([&](auto i) CATAMOUNT_INLINE { Prefetch<2>(next + i * step); });
    next += kSteps * step;
  }
};

/// Whether the LHS comes from kPackLhs, instead of an IndirectionBuffer.
template <class Dot>
constexpr bool kHasPackedLhs =
    Dot::kArithmetic.uses_fip || Dot::kArithmetic.operands == OperandType::kScaledInt16;

template <class Dot, int kRows, int kVectors>
class RegisterTile {
 public:
  static constexpr bool kUsesFip = Dot::kArithmetic.uses_fip;
  static constexpr bool kIsPacked = kHasPackedLhs<Dot>;
  static constexpr bool kIsFloat32 = Dot::kArithmetic.operands == OperandType::kFloat32;
  static constexpr bool kIsInt8 = Dot::kArithmetic.operands == OperandType::kInt8;

  /// An advance covers at most two cache lines, so that two tiles can prefetch a whole panel.
  static constexpr int kAdvancesPerWord = kVectors * sizeof(Vec) > 128 && !kUsesFip ? 2 : 1;

  /// Computes `count` vertically adjacent tiles. With a packed LHS, `count` must be 1, and
  /// `packed_lhs` points to the first row's lane in its batch.
  static HWY_NOINLINE void Run(const GemmArgs& args, int64_t first_row, int64_t count,
                               const float* packed_lhs, RhsPrefetcher prefetcher) {
    if constexpr (kIsPacked) return RunOne(args, first_row, packed_lhs, prefetcher);
    for (; count > 0; --count, first_row += kRows) {
      RunOne(*HideFromOptimizer(&args), first_row, packed_lhs, prefetcher);
    }
  }

 private:
  static constexpr StorageType kQuantized = kIsInt8 ? StorageType::kUint8 : StorageType::kFloat32;
  static constexpr int kWidth = kVectors * kLanes;
  using Vectors = std::array<Vec, kVectors>;

  static HWY_INLINE void RunOne(const GemmArgs& args, int64_t first_row, const float* packed_lhs,
                                RhsPrefetcher& prefetcher) {
    const auto& addend = args.epilogue.addend;
    // With a packed LHS, prefetching the output was measured to gain nothing.
    if (!kIsPacked) ForEachLine(args.epilogue.out, first_row, PrefetchForWrite);
    if (addend.data != nullptr && (kIsPacked || addend.data != args.epilogue.out.data)) {
      ForEachLine(addend, first_row,
                  [](const void* line) CATAMOUNT_INLINE { __builtin_prefetch(line); });
    }
    RegisterTile tile;
    tile.Initialize(args, packed_lhs);
    if constexpr (kIsPacked) {
      tile.template AccumulatePacked<kUsesFip>(args, packed_lhs, prefetcher);
    } else {
      tile.AccumulateIndirect(args, first_row, prefetcher);
    }
    if constexpr (kIsFloat32 && kUsesFip) {
      if (!tile.IsAccurate(args)) [[unlikely]] {
        ForEach([&](int r, int v) CATAMOUNT_INLINE { tile.sums_[r][v] = Splat(0); });
        tile.template AccumulatePacked<false>(args, packed_lhs, prefetcher);
      }
    }
    first_row = HideFromOptimizer(first_row);
    if constexpr (!kIsFloat32) {
      if (!kIsInt8 && args.stores_int32) return tile.StoreInt32(args, first_row);
      ForEach([&](int r, int v) CATAMOUNT_INLINE {
        tile.sums_[r][v] = hn::ConvertTo(Floats(), AsInts(tile.sums_[r][v]));
      });
    }
    tile.ApplyScalesAndBias(args, packed_lhs);
    const bool is_full = args.columns == kWidth;
    const PartialVector partial{args.columns % kLanes};
    if (addend.data != nullptr) {
      is_full ? tile.AddAddend(args, first_row, FullVector{})
              : tile.AddAddend(args, first_row, partial);
    }
    ApplyActivation(args.epilogue.activation, [&](const auto& body) CATAMOUNT_INLINE {
      ForEach([&](int r, int v) CATAMOUNT_INLINE { body(tile.sums_[r][v]); });
    });
    is_full ? tile.Store(args, first_row, FullVector{}) : tile.Store(args, first_row, partial);
  }

  template <class Body>
  static HWY_INLINE void ForEach(const Body& body) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) body(r, v);
    }
  }

  static HWY_INLINE Vectors LoadVectors(const float* from) {
    Vectors vectors;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) vectors[v] = hn::Load(Floats(), from + v * kLanes);
    return vectors;
  }

  /// Broadcasts word `index` of `row`, which need not be aligned.
  static HWY_INLINE Vec SplatWord(const void* row, int64_t index) {
    float word = 0;
    std::memcpy(&word, static_cast<const std::byte*>(row) + index * 4, sizeof(word));
    return Splat(word);
  }

  /// Calls `body` with an address in each cache line of this tile's part of `matrix`.
  template <class Matrix, class Body>
  static HWY_INLINE void ForEachLine(const Matrix& matrix, int64_t first_row, const Body& body) {
    const bool is_uint8 = kIsInt8 && matrix.storage == StorageType::kUint8;
    const int64_t step = is_uint8 ? matrix.stride : matrix.stride * 4;
    const std::byte* row = static_cast<const std::byte*>(matrix.data) + first_row * step;
    const auto visit_rows = [&](int row_bytes) CATAMOUNT_INLINE {
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r, row += step) {
#pragma GCC unroll 4
        for (int index = 0; index < row_bytes; index += kCacheLineBytes) body(row + index);
      }
    };
    is_uint8 ? visit_rows(kWidth) : visit_rows(kWidth * 4);
  }

  HWY_INLINE void Initialize(const GemmArgs& args, const float* packed_lhs) {
    ForEach([&](int r, int v) CATAMOUNT_INLINE {
      Vec& sum = sums_[r][v];
      sum = kUsesFip || kIsInt8 ? FullVector::Load(args.column_scaling.corrections + v * kLanes)
                                : Splat(0);
      if constexpr (kUsesFip) {
        const Vec row = SplatWord(packed_lhs, kLanes + r);
        sum = kIsFloat32 ? sum + row : AddInts(sum, row);
      }
    });
  }

  /// One plain step. `word(r)` returns the broadcast word of row r.
  template <class Word>
  HWY_INLINE void AddWord(const Word& word, const float* weights, RhsPrefetcher& prefetcher) {
    prefetcher.Advance<kAdvancesPerWord>();
    const Vectors w = LoadVectors(weights);
    ForEach([&](int r, int v)
                CATAMOUNT_INLINE { sums_[r][v] = Dot::Accumulate(sums_[r][v], word(r), w[v]); });
  }

  /// Two plain steps at once. `word(r, i)` returns broadcast word i of row r.
  template <class Word>
  HWY_INLINE void AddTwoWords(const Word& word, const float* weights, RhsPrefetcher& prefetcher) {
    prefetcher.Advance<2, 1>();
    const Vectors w0 = LoadVectors(weights);
    const Vectors w1 = LoadVectors(weights + kWidth);
    ForEach([&](int r, int v) CATAMOUNT_INLINE {
      sums_[r][v] = Dot::AccumulateTwo(sums_[r][v], word(r, 0), w0[v], word(r, 1), w1[v]);
    });
  }

  /// One FIP step and one plain step. They are interleaved to keep both adders and multipliers
  /// busy, with the plain step some rows ahead, so that neither waits for the other's accumulator.
  template <int kFetches>
  HWY_INLINE void AddThreeWords(const float* words, const float* weights,
                                RhsPrefetcher& prefetcher) {
    // A load that misses the L1 cache is replayed, and this loop has no spare issue slots.
    constexpr int kAhead = 9;
    for (int i = 0; i < 3; ++i) {
      Prefetch(reinterpret_cast<uintptr_t>(words) + (kAhead + i) * sizeof(Vec));
    }
    prefetcher.Advance<3, kFetches>();
    const Vectors w0 = LoadVectors(weights);
    const Vectors w1 = LoadVectors(weights + kWidth);
    const Vectors w2 = LoadVectors(weights + 2 * kWidth);
    ForEach([&](int r, int v) CATAMOUNT_INLINE {
      const int ahead = (r + kRows / 2) % kRows;
      sums_[ahead][v] =
          Dot::Accumulate(sums_[ahead][v], SplatWord(words, 2 * kLanes + ahead), w2[v]);
      sums_[r][v] = Dot::Accumulate(sums_[r][v], Dot::Add(SplatWord(words, r), w1[v]),
                                    Dot::Add(SplatWord(words, kLanes + r), w0[v]));
    });
  }

  template <bool kIsFip>
  HWY_INLINE void AccumulatePacked(const GemmArgs& args, const float* packed_lhs,
                                   RhsPrefetcher prefetcher) {
    const float* weights = args.rhs;
    const float* words = packed_lhs + 2 * kLanes;
    const float* const end = words + args.lhs.depth * kLanes;
    if constexpr (kIsFip) {
      const auto sum = [&](auto fetches) CATAMOUNT_INLINE {
        for (; words < end - 2 * kLanes; words += 3 * kLanes, weights += 3 * kWidth) {
          AddThreeWords<fetches>(words, weights, prefetcher);
        }
      };
      // If many tiles share the prefetching, three steps cover less than a cache line.
      kRows >= 5 && 3 * prefetcher.step <= kCacheLineBytes ? sum(std::integral_constant<int, 1>())
                                                           : sum(std::integral_constant<int, 3>());
      words = HideFromOptimizer(words);  // Unrolling the remainder would only add moves.
    }
    for (; words < end; words += kLanes, weights += kWidth) {
      AddWord([&](int r) CATAMOUNT_INLINE { return SplatWord(words, r); }, weights, prefetcher);
    }
  }

  HWY_INLINE void AccumulateIndirect(const GemmArgs& args, int64_t first_row,
                                     RhsPrefetcher& prefetcher) {
    const IndirectionBuffer& in = args.lhs;
    const float* weights = args.rhs;
    const int64_t end = in.offset + in.depth;
    int64_t segment = 0;
    do {
      std::array<const void*, kRows> rows;
      ForEach([&](int r, int /*v*/)
                  CATAMOUNT_INLINE { rows[r] = in.pointers[segment * in.stride + first_row + r]; });
      int64_t k = in.offset;
      if constexpr (requires { &Dot::AccumulateTwo; }) {
        for (; k + 1 < end; k += 2, weights += 2 * kWidth) {
          AddTwoWords([&](int r, int i) CATAMOUNT_INLINE { return SplatWord(rows[r], k + i); },
                      weights, prefetcher);
        }
        if (k == end) continue;
      }
      do {
        AddWord([&](int r) CATAMOUNT_INLINE { return SplatWord(rows[r], k); }, weights, prefetcher);
        weights += kWidth;
      } while (++k < end);
    } while (++segment < in.segments);
  }

  /// Whether FIP's cancellation error is negligible: each column's sums are at least 1/64 of the
  /// magnitude expected of uncorrelated operands. False for NaN.
  HWY_INLINE bool IsAccurate(const GemmArgs& args) const {
    Vectors energy;
    ForEach([&](int r, int v) CATAMOUNT_INLINE {
      energy[v] = hn::MulAdd(sums_[r][v], sums_[r][v], r == 0 ? Splat(0) : energy[v]);
    });
    const Vec min_energy = Splat(static_cast<float>(args.lhs.depth) * (kRows / 4096.0F));
    const Vectors scales = LoadVectors(args.column_scaling.scales);
    bool is_accurate = true;
    Unroll<kVectors>([&](auto v) CATAMOUNT_INLINE {
      // A column of zeros has scale 0, which removes its rounding error.
      is_accurate &=
          hn::AllTrue(Floats(), energy[v] >= hn::IfThenZeroElse(scales[v] == Splat(0), min_energy));
    });
    return is_accurate;
  }

  /// Calls `body(r, v, lanes)` for each accumulator, column by column. `last` gives the valid lanes
  /// of the last vector.
  template <class Lanes, class Body>
  static HWY_INLINE void ForEachStored(Lanes last, const Body& body) {
    Unroll<kVectors>([&](auto v) CATAMOUNT_INLINE {
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        v + 1 < kVectors ? body(r, v, FullVector{}) : body(r, v, last);
      }
    });
  }

  HWY_INLINE void StoreInt32(const GemmArgs& args, int64_t first_row) const {
    const int64_t stride = args.epilogue.out.stride;
    auto* out = static_cast<float*>(args.epilogue.out.data) + first_row * stride;
    ForEach([&](int r, int v) CATAMOUNT_INLINE {
      FullVector::Store(sums_[r][v], out + r * stride + v * kLanes);
    });
  }

  HWY_INLINE void ApplyScalesAndBias(const GemmArgs& args, const float* packed_lhs) {
    Vectors bias;
    ForEach([&](int /*r*/, int v) CATAMOUNT_INLINE { bias[v] = Splat(0); });
    if (args.bias != nullptr) bias = LoadVectors(args.bias);
    if constexpr (Dot::kArithmetic.header_rows() > 0) {
      const Vectors scales = LoadVectors(args.column_scaling.scales);
      ForEach([&](int r, int v) CATAMOUNT_INLINE {
        const Vec scaled = sums_[r][v] * scales[v];
        sums_[r][v] =
            kIsInt8 ? scaled + bias[v] : hn::MulAdd(scaled, Splat(packed_lhs[r]), bias[v]);
      });
    } else {
      ForEach([&](int r, int v) CATAMOUNT_INLINE { sums_[r][v] += bias[v]; });
    }
  }

  template <class Lanes>
  HWY_INLINE void AddAddend(const GemmArgs& args, int64_t first_row, Lanes last) {
    const InputMatrix addend = args.epilogue.addend;
    DispatchStorage<kQuantized>(addend.storage, [&](auto storage) CATAMOUNT_INLINE {
      const auto* data = storage.Cast(addend.data) + first_row * addend.stride;
      ForEachStored(last, [&](int r, int v, auto lanes) CATAMOUNT_INLINE {
        sums_[r][v] += storage.Load(data + r * addend.stride + v * kLanes, lanes,
                                    addend.dequantization, v * kLanes);
      });
    });
  }

  template <class Lanes>
  HWY_INLINE void Store(const GemmArgs& args, int64_t first_row, Lanes last) {
    const OutputMatrix out = args.epilogue.out;
    const op::Clamp clamp = args.epilogue.clamp;
    DispatchStorage<kQuantized>(out.storage, [&](auto storage) CATAMOUNT_INLINE {
      if (!storage.kIsQuantized && clamp.low != kNoClamp.low) {
        ForEach([&](int r, int v)
                    CATAMOUNT_INLINE { sums_[r][v] = ClampMin(sums_[r][v], Splat(clamp.low)); });
      }
      if (!storage.kIsQuantized && clamp.high != kNoClamp.high) {
        ForEach([&](int r, int v)
                    CATAMOUNT_INLINE { sums_[r][v] = ClampMax(sums_[r][v], Splat(clamp.high)); });
      }
      auto* data = storage.Cast(out.data) + first_row * out.stride;
      Quantizer quantizer;
      ForEachStored(last, [&](int r, int v, auto lanes) CATAMOUNT_INLINE {
        if (r == 0) quantizer = storage.LoadQuantizer(out.quantization, v * kLanes);
        storage.Store(sums_[r][v], data + r * out.stride + v * kLanes, lanes, quantizer);
      });
    });
  }

  std::array<Vectors, kRows> sums_;
};

/// Covers the rows, or each batch of them, with tiles whose heights differ by at most one, since a
/// short tile is slow.
template <class Dot, int kVectors>
void MultiplyPanel(const GemmArgs& args) {
  constexpr int kMaxRows = std::min(8, (kRegisters - Dot::GetSpareRegisters(kVectors)) / kVectors);
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{&RegisterTile<Dot, kIndex + 1, kVectors>::Run...};
  }(std::make_integer_sequence<int, kMaxRows>());

  const auto rows = static_cast<uint32_t>(args.rows);
  const uint32_t tiles = (rows + kMaxRows - 1) / kMaxRows;
  constexpr uint32_t kAdvances = RegisterTile<Dot, 1, kVectors>::kAdvancesPerWord;
  constexpr uint32_t kBytes = kVectors * sizeof(Vec) / kAdvances;
  const uintptr_t advances = args.lhs.segments * args.lhs.depth * kAdvances;
  RhsPrefetcher prefetcher{reinterpret_cast<uintptr_t>(args.rhs), 0};
  if (args.next_rhs != nullptr) {
    prefetcher = {reinterpret_cast<uintptr_t>(args.next_rhs), (kBytes - 1) / tiles + 1};
  }

  if constexpr (kHasPackedLhs<Dot>) {
    // The height of the first tile, indexed by the number of remaining rows.
    static constexpr auto kHeights = [] {
      std::array<int, kLanes + 1> heights{};
      for (int size = 1; size <= kLanes; ++size) {
        heights[size] = static_cast<int>(CeilDiv(size, CeilDiv(size, kMaxRows)));
      }
      return heights;
    }();
    const RowBatches batches(rows, kLanes);
    const float* packed_lhs = args.packed_lhs;
    for (int64_t batch = 0, row = 0; row < rows; packed_lhs += (2 + args.lhs.depth) * kLanes) {
      for (const int64_t first = row, end = batches.GetBegin(++batch); row < end;) {
        const int height = kHeights[end - row];
        kTiles[height - 1](args, row, 1, packed_lhs + (row - first), prefetcher);
        prefetcher.next += advances * prefetcher.step;
        row += height;
      }
    }
  } else {
    const uint32_t min_rows = rows / tiles;
    const uint32_t taller_count = rows % tiles;
    if (taller_count > 0) kTiles[min_rows](args, 0, taller_count, nullptr, prefetcher);
    prefetcher.next += taller_count * advances * prefetcher.step;
    kTiles[min_rows - 1](args, int64_t{taller_count} * (min_rows + 1), tiles - taller_count,
                         nullptr, prefetcher);
  }
}

/// The microkernel for `Dot`. Where `kIsSupported` is false, no row of the table selects it.
template <class Dot, bool kIsSupported = true>
void RunGemm([[maybe_unused]] const GemmArgs& args) {
  if constexpr (kIsSupported) {
    Unroll<Dot::kMaxVectors>([&](auto v) CATAMOUNT_INLINE {
      if ((args.columns - 1) / kLanes == v) MultiplyPanel<Dot, v + 1>(args);
    });
  } else {
    std::abort();
  }
}

/// The base of every trait.
struct DotDefaults {
  static constexpr int kMaxVectors = kRegisters / 8;
};

/// Converts the trait `Dot` to the fast inner product. The derived trait defines Add.
template <class Dot>
struct FipDot : Dot {
  static constexpr Arithmetic kArithmetic{Dot::kArithmetic.operands, true};
  static constexpr int kMaxVectors = 3;
  static constexpr int GetSpareRegisters(int vectors) { return 3 * vectors + 5; }
};

}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
