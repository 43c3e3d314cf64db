#pragma once

#include <cstdint>

namespace catamount {

/// As the first dimension of a shape in CompileOptions::shapes, makes the batch size dynamic.
inline constexpr int64_t kFreeBatch = -1;

}  // namespace catamount
