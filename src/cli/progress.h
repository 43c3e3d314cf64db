// A progress bar for long operations.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace catamount::cli {

/// Occupies one line of standard error, if that is a terminal.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Clear(); }

  /// Shows `done_count` of `total_count` steps of `stage`. A total of 0 means unknown.
  void Show(std::string_view stage, int64_t done_count, int64_t total_count);

  /// Erases the bar, so that other output can use its line.
  void Clear();

 private:
  bool on_terminal_;
  std::string shown_;
};

}  // namespace catamount::cli
