// The fragment layouts, the swizzle and the descriptor's fields are those of CUTLASS's MMA_Traits,
// Copy_Traits and GmmaDescriptor, so that they do not derive from the kernels under test.

#include "cuda/ptx.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <regex>
#include <string>
#include <unordered_map>

#include "base/check.h"
#include "base/float16.h"
#include "cuda/cluster.h"

namespace catamount::testing {
namespace {

constexpr size_t kWarpSize = 32;

/// A CuTe layout, flattened: for each (thread, value), the column-major index that it holds.
class FragmentLayout {
 public:
  /// The thread's modes come first in `shape` and `strides`.
  FragmentLayout(const std::vector<int>& shape, const std::vector<int>& strides, int thread_count)
      : thread_count_(thread_count) {
    for (size_t mode = 0; mode < shape.size(); ++mode) {
      const size_t size = indices_.size();
      for (size_t i = 0; i < size * (shape[mode] - 1); ++i)
        indices_.push_back(indices_[i] + strides[mode]);
    }
  }
  int operator()(size_t thread, size_t value) const {
    return indices_[value * thread_count_ + thread];
  }

 private:
  int thread_count_;
  std::vector<int> indices_ = {0};
};

/// The element types and layouts of one kind of MMA instruction. A step covers 32 bytes of K.
struct Fp16Mma {
  using Sum = float;
  static constexpr int kDepth = 16;
  static inline const FragmentLayout kA{{4, 8, 2, 2, 2}, {32, 1, 16, 8, 128}, 32};
  static inline const FragmentLayout kB{{4, 8, 2, 2}, {16, 1, 8, 64}, 32};
  static float ReadA(const void* elements, int index) {
    return static_cast<const Float16*>(elements)[index].ToFloat();
  }
  static float ReadB(const void* elements, int index) { return ReadA(elements, index); }
};

struct Int8Mma {
  using Sum = int32_t;
  static constexpr int kDepth = 32;
  static inline const FragmentLayout kA{{4, 8, 4, 2, 2}, {64, 1, 16, 8, 256}, 32};
  static inline const FragmentLayout kB{{4, 8, 4, 2}, {32, 1, 8, 128}, 32};
  static int32_t ReadA(const void* elements, int index) {
    return static_cast<const uint8_t*>(elements)[index];
  }
  static int32_t ReadB(const void* elements, int index) {
    return static_cast<const int8_t*>(elements)[index];
  }
};

template <class T>
T& GetOperand(const CudaThread& thread, size_t index) {
  return *static_cast<T*>(thread.operands[index]);
}

/// The 16 bytes at `address` of the thread's shared memory.
std::byte* LocateChunk(const CudaThread& thread, uint32_t address) {
  Check<Error>(address % 16 == 0 && address < thread.shared_memory.size(),
               "shared address {} is misaligned or past the block's {} bytes", address,
               thread.shared_memory.size());
  return &thread.shared_memory[address];
}

void CopyAsync(CudaThread& thread) {
  std::byte* to = LocateChunk(thread, GetOperand<uint32_t>(thread, 0));
  const auto* from = GetOperand<const std::byte*>(thread, 1);
  const int size = GetOperand<int>(thread, 3);
  Check<Error>(std::bit_cast<uintptr_t>(from) % 16 == 0, "the source of cp.async is misaligned");
  std::memset(to, 0xff, 16);  // The old contents are undefined until the copy completes.
  thread.copies.Add([&thread, to, from, size] {
    std::memset(to, 0, 16);
    std::memcpy(to, from, size);
    thread.needs_proxy_fence = true;
  });
}

void Shuffle(std::span<CudaThread> warp) {
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    GetOperand<float>(warp[lane], 0) =
        GetOperand<float>(warp[lane ^ GetOperand<unsigned>(warp[lane], 2)], 1);
  }
}

template <bool kTransposed>
void LoadMatrices(std::span<CudaThread> warp) {
  // In 16-bit elements. Lane i supplies the address of elements 8 i to 8 i + 7.
  static const FragmentLayout kLayout = kTransposed
                                            ? FragmentLayout({4, 8, 2, 4}, {16, 1, 8, 64}, 32)
                                            : FragmentLayout({32, 2, 4}, {2, 1, 64}, 32);
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    for (size_t value = 0; value < 8; ++value) {
      const int index = kLayout(lane, value);
      const std::byte* row = LocateChunk(warp[lane], GetOperand<uint32_t>(warp[index / 8], 4));
      std::memcpy(&GetOperand<std::byte>(warp[lane], value / 2) + value % 2 * 2,
                  row + index % 8 * 2, 2);
    }
  }
}

/// mma.sync m16n8. The operands are d[4], a[4], b[2] and c[4].
template <class Mma>
void MultiplyInWarp(std::span<CudaThread> warp) {
  using Sum = Mma::Sum;
  static const FragmentLayout kC({4, 8, 2, 2}, {32, 1, 16, 8}, 32);
  constexpr int kPerRegister = Mma::kDepth / 8;
  std::array<Sum, 16 * Mma::kDepth> a;
  std::array<Sum, 8 * Mma::kDepth> b;
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    const auto operands = warp[lane].operands;
    for (int value = 0; value < 4 * kPerRegister; ++value) {
      a[Mma::kA(lane, value)] =
          Mma::ReadA(operands[4 + value / kPerRegister], value % kPerRegister);
    }
    for (int value = 0; value < 2 * kPerRegister; ++value) {
      b[Mma::kB(lane, value)] =
          Mma::ReadB(operands[8 + value / kPerRegister], value % kPerRegister);
    }
  }
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    for (size_t value = 0; value < 4; ++value) {
      const int index = kC(lane, value);
      Sum sum = GetOperand<Sum>(warp[lane], 10 + value);
      for (int k = 0; k < Mma::kDepth; ++k) sum += a[k * 16 + index % 16] * b[k * 8 + index / 16];
      GetOperand<Sum>(warp[lane], value) = sum;
    }
  }
}

/// The 32 bytes of `row` of a K-major matrix with the 128-byte swizzle.
std::array<std::byte, 32> ReadSwizzledRow(const CudaThread& thread, uint64_t descriptor, int row) {
  const auto get_field = [&](int shift) {
    return static_cast<uint32_t>(descriptor >> shift & 0x3fff) * 16;
  };
  Check<Error>(descriptor >> 62 == 1, "wgmma's layout type is {}; expected 1", descriptor >> 62);
  std::array<std::byte, 32> bytes;
  for (uint32_t offset = 0; offset < bytes.size(); offset += 16) {
    const uint32_t address = get_field(0) + row / 8 * get_field(32) + row % 8 * 128 + offset;
    std::memcpy(&bytes[offset], LocateChunk(thread, address ^ (address >> 3 & 0x70)), 16);
  }
  return bytes;
}

/// wgmma m64nN. The operands are d[N / 2], two descriptors and `kFlagCount` immediates.
template <class Mma, size_t kFlagCount>
void MultiplyInWarpGroup(CudaThread& thread) {
  static const FragmentLayout kC({4, 8, 4, 2, 2, 32}, {128, 1, 16, 64, 8, 512}, 128);
  Check<Error>(!thread.needs_proxy_fence, "wgmma reads a copy with no fence.proxy.async after it");
  const size_t sum_count = thread.operands.size() - kFlagCount - 2;
  thread.multiplications.Add(
      [&thread, sums = std::vector(thread.operands.begin(), thread.operands.begin() + sum_count),
       a = GetOperand<uint64_t>(thread, sum_count),
       b = GetOperand<uint64_t>(thread, sum_count + 1)] {
        for (size_t value = 0; value < sums.size(); ++value) {
          const int index = kC(thread.index % 128, value);
          const auto row = ReadSwizzledRow(thread, a, index % 64);
          const auto column = ReadSwizzledRow(thread, b, index / 64);
          auto& sum = *static_cast<Mma::Sum*>(sums[value]);
          for (int k = 0; k < Mma::kDepth; ++k)
            sum += Mma::ReadA(row.data(), k) * Mma::ReadB(column.data(), k);
        }
      });
}

using Handler = void (*)(CudaThread&);

template <void (*kAction)(std::span<CudaThread>)>
void RunInWarp(CudaThread& /*thread*/) {
  Cluster::GetCurrent().Synchronize(kWarpSize, kAction);
}

/// Sets operand 0 to `function` of the operands that follow.
template <class Result, class... Arguments>
void Assign(const CudaThread& thread, Result (*function)(Arguments...)) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    GetOperand<Result>(thread, 0) = function(GetOperand<Arguments>(thread, kIndex + 1)...);
  }(std::index_sequence_for<Arguments...>());
}

template <auto kFunction>
void Compute(CudaThread& thread) {
  Assign(thread, kFunction);
}

float ConvertFp16ToFloat(Float16 x) { return x.ToFloat(); }
std::array<Float16, 2> PackHalves(float high, float low) {
  return {Float16::FromFloat(low), Float16::FromFloat(high)};
}
float Exponentiate(float x) { return std::exp2(x); }
float Invert(float x) { return 1 / x; }
std::byte* MapToGeneric(uint32_t address) {
  return LocateChunk(Cluster::GetCurrent().GetThread(), address);
}
uint32_t MapToShared(std::byte* pointer) { return pointer - MapToGeneric(0); }
std::byte* MapToRank(std::byte* pointer, int rank) {
  return &Cluster::GetCurrent().GetSharedMemory(rank)[MapToShared(pointer)];
}

Handler FindHandler(const std::string& opcode) {
  static const std::vector<std::pair<const char*, Handler>> kHandlers = {
      {"mov.tid", [](CudaThread& t) { GetOperand<unsigned>(t, 0) = t.index; }},
      {"mov.ctaid", [](CudaThread& t) { GetOperand<unsigned>(t, 0) = t.block; }},
      {"cvt.f32.f16", Compute<ConvertFp16ToFloat>},
      {"cvt.rn.f16.f32", Compute<Float16::FromFloat>},
      {"cvt.rn.f16x2.f32", Compute<PackHalves>},
      {"ex2.approx.ftz.f32", Compute<Exponentiate>},
      {"rcp.approx.ftz.f32", Compute<Invert>},
      {"cvta.shared", Compute<MapToGeneric>},
      {"cvta.to.shared", Compute<MapToShared>},
      {"mapa", Compute<MapToRank>},
      {"bar.sync",
       [](CudaThread&) {
         Cluster::GetCurrent().Synchronize(Cluster::GetCurrent().threads_per_block());
       }},
      {"barrier.cluster.wait.aligned",
       [](CudaThread&) {
         Cluster::GetCurrent().Synchronize(Cluster::GetCurrent().thread_count());
       }},
      {"shfl.sync.bfly.b32", RunInWarp<Shuffle>},
      {"cp.async.cg.shared.global", CopyAsync},
      {"cp.async.commit_group", [](CudaThread& t) { t.copies.Commit(); }},
      {"cp.async.wait_group", [](CudaThread& t) { t.copies.Wait(GetOperand<int>(t, 0)); }},
      {"fence.proxy.async.shared::cta", [](CudaThread& t) { t.needs_proxy_fence = false; }},
      {"ldmatrix.sync.aligned.m8n8.x4.shared.b16", RunInWarp<LoadMatrices<false>>},
      {"ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16", RunInWarp<LoadMatrices<true>>},
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", RunInWarp<MultiplyInWarp<Fp16Mma>>},
      {"mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32", RunInWarp<MultiplyInWarp<Int8Mma>>},
      {R"(wgmma.mma_async.sync.aligned.m64n\d+k16.f32.f16.f16)", MultiplyInWarpGroup<Fp16Mma, 5>},
      {R"(wgmma.mma_async.sync.aligned.m64n\d+k32.s32.u8.s8)", MultiplyInWarpGroup<Int8Mma, 1>},
      {"wgmma.commit_group.sync.aligned", [](CudaThread& t) { t.multiplications.Commit(); }},
      {"wgmma.wait_group.sync.aligned",
       [](CudaThread& t) { t.multiplications.Wait(GetOperand<int>(t, 0)); }},
      // Kernels run one after another, and registers are never stale.
      {"griddepcontrol.*|wgmma.fence.sync.aligned|barrier.cluster.arrive.aligned",
       [](CudaThread&) {}},
  };
  for (const auto& [pattern, handler] : kHandlers) {
    if (std::regex_match(opcode, std::regex(pattern))) return handler;
  }
  Fail<Error>("the emulator has no instruction '{}'", opcode);
}

struct Instruction {
  struct Operand {
    bool is_immediate = false;
    int value = 0;  ///< The immediate, or N of %N.
  };
  Handler handler = nullptr;
  std::vector<Operand> operands;
};

std::vector<Instruction> ParseInstructions(const std::string& text) {
  static const std::regex kToken(R"([a-z][\w.:]*|%?\d+)");
  std::vector<Instruction> instructions;
  for (std::sregex_iterator match(text.begin(), text.end(), kToken), end; match != end; ++match) {
    const std::string token = match->str();
    if (std::isalpha(token[0]) != 0) {
      instructions.push_back({FindHandler(token)});
    } else {
      const bool is_immediate = token[0] != '%';
      instructions.back().operands.push_back(
          {is_immediate, std::stoi(token.substr(is_immediate ? 0 : 1))});
    }
  }
  return instructions;
}

}  // namespace

void ExecutePtx(const char* text, void* const* operands) {
  constexpr size_t kMaxOperands = 136;
  static std::unordered_map<const char*, std::vector<Instruction>> parsed;
  const auto [entry, is_new] = parsed.try_emplace(text);
  if (is_new) entry->second = ParseInstructions(text);
  CudaThread& thread = Cluster::GetCurrent().GetThread();
  for (Instruction& instruction : entry->second) {
    std::array<void*, kMaxOperands> pointers;
    size_t count = 0;
    for (auto& [is_immediate, value] : instruction.operands) {
      pointers.at(count++) = is_immediate ? &value : operands[value];
    }
    thread.operands = std::span(pointers).first(count);
    instruction.handler(thread);
  }
}

}  // namespace catamount::testing
