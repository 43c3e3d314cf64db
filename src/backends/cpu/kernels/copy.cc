#include "backends/cpu/kernels/copy.h"

#include <cstring>

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/copy.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

void CopyTransposed(const CopyArgs& shared_args) {
  const CopyArgs args = shared_args;  // Stores cannot alias a copy.
  const auto* in = static_cast<const float*>(args.in);
  auto* out = static_cast<float*>(args.out);
  ForEachVector(0, args.rows, [&](int64_t row, auto row_lanes) CATAMOUNT_INLINE {
    ForEachVector(0, args.columns, [&](int64_t column, auto column_lanes) CATAMOUNT_INLINE {
      VectorSquare square;
      Unroll<kLanes>([&](auto i) CATAMOUNT_INLINE {
        square[i] = i < column_lanes.count
                        ? row_lanes.Load(in + (column + i) * args.in_column_stride + row)
                        : Splat(0);
      });
      Transpose(square);
      Unroll<kLanes>([&](auto i) CATAMOUNT_INLINE {
        if (i < row_lanes.count) {
          column_lanes.Store(square[i], out + (row + i) * args.out_stride + column);
        }
      });
    });
  });
}

/// Iterates over the longer axis in the inner loop, since an image has few channels.
template <class T>
void CopyElements(CopyArgs args) {
  int64_t out_column_stride = 1;
  if (args.rows > args.columns) {
    std::swap(args.rows, args.columns);
    std::swap(args.in_row_stride, args.in_column_stride);
    std::swap(args.out_stride, out_column_stride);
  }
  for (int64_t row = 0; row < args.rows; ++row) {
    const T* in = static_cast<const T*>(args.in) + row * args.in_row_stride;
    T* out = static_cast<T*>(args.out) + row * args.out_stride;
#pragma GCC unroll 4
    for (int64_t column = 0; column < args.columns; ++column) {
      out[column * out_column_stride] = in[column * args.in_column_stride];
    }
  }
}

template <class T, int kPlanes>
void Interleave(const CopyArgs& args) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kCount = hn::MaxLanes(tag);
  for (int64_t done = 0; done < args.rows; done += kCount) {
    const int64_t index = std::min(done, args.rows - kCount);  // The last vector overlaps.
    const auto load_plane = [&](int i) CATAMOUNT_INLINE {
      return hn::LoadU(tag, static_cast<const T*>(args.in) + i * args.in_column_stride + index);
    };
    T* out = static_cast<T*>(args.out) + kPlanes * index;
    if constexpr (kPlanes == 2) {
      hn::StoreInterleaved2(load_plane(0), load_plane(1), tag, out);
    } else {
      hn::StoreInterleaved3(load_plane(0), load_plane(1), load_plane(2), tag, out);
    }
  }
}

/// If the copy interleaves two or three planes, as for CHW to HWC or a channel shuffle, performs it
/// and returns true.
template <class T>
bool TryInterleave(const CopyArgs& args) {
  if (args.columns < 2 || args.columns > 3 || args.out_stride != args.columns ||
      args.in_row_stride != 1 ||
      args.rows < static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()))) {
    return false;
  }
  args.columns == 2 ? Interleave<T, 2>(args) : Interleave<T, 3>(args);
  return true;
}

void Copy(const CopyArgs& shared_args) {
  const CopyArgs args = shared_args;
  if (TryInterleave<float>(args)) return;
  // Scalar loads and stores are faster than a vector with few active lanes.
  if (args.columns * 4 <= kLanes && args.columns < args.rows) return CopyElements<float>(args);
  if (args.in_column_stride != 1) {
    return args.in_row_stride == 1 ? CopyTransposed(args) : CopyElements<float>(args);
  }
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* in = static_cast<const float*>(args.in) + row * args.in_row_stride;
    float* out = static_cast<float*>(args.out) + row * args.out_stride;
    ForEachVector(0, args.columns, [&](int64_t index, auto lanes) CATAMOUNT_INLINE {
      lanes.Store(lanes.Load(in + index), out + index);
    });
  }
}

void CopyBytes(const CopyArgs& args) {
  if (TryInterleave<uint8_t>(args)) return;
  if (args.in_column_stride != 1 || args.columns <= 4) return CopyElements<uint8_t>(args);
  for (int64_t row = 0; row < args.rows; ++row) {
    std::memcpy(static_cast<uint8_t*>(args.out) + row * args.out_stride,
                static_cast<const uint8_t*>(args.in) + row * args.in_row_stride, args.columns);
  }
}

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kCopyBytes, CopyBytes)
CATAMOUNT_DEFINE_KERNEL(kCopy, Copy)
#endif
