// Runs a model on many files through the scheduler.
#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "cli/result.h"

namespace catamount::cli {

/// Calls `on_result` for each of `files`, in order and on the calling thread, while a bounded
/// number of later files are decoded and run. A file that cannot be read, decoded or run gives a
/// result with an error. `model` may be unloaded on return. Throws NoPreprocessingError.
void RunFiles(const Model& model, std::span<const std::filesystem::path> files, int top,
              const std::function<void(const Result&)>& on_result);

}  // namespace catamount::cli
