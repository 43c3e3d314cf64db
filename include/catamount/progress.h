#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace catamount {

/// Progress callback, called on the caller's thread after `done` of `total` steps of `stage`, such
/// as "calibrating". `total` is 0 if unknown. It may throw to cancel the operation.
using Progress = std::function<void(std::string_view stage, int64_t done, int64_t total)>;

}  // namespace catamount
