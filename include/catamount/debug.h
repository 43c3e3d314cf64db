// Callbacks that expose what the compiler does to a graph. `catamount inspect --dump-ir` uses them.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace catamount {

/// One application of a rewrite rule. The strings are valid only during the callback.
struct RewriteInfo {
  /// Counts from 1. Compiling with this as CompileOptions::max_rewrites makes it the last rewrite.
  int64_t number = 0;
  std::string_view pass;
  std::string_view rule;
  std::string_view layer;  ///< The source model's name for the node that was replaced.
};

/// Both callbacks are optional, and are called on the thread that compiles.
struct CompileObserver {
  /// Receives the graph as text after each pass. The text is for reading; its format may change.
  std::function<void(std::string_view pass, std::string_view ir)> on_pass;
  std::function<void(const RewriteInfo&)> on_rewrite;
};

}  // namespace catamount
