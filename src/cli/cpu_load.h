#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace catamount::cli {

/// The utilization of each CPU by all processes.
class CpuLoad {
 public:
  /// Samples /proc/stat over 250 ms.
  CpuLoad();

  /// Returns the mean utilization of `cpus`, from 0 to 1.
  double GetMean(const std::vector<int>& cpus) const;

 private:
  struct Ticks {
    int64_t busy = 0;
    int64_t total = 0;
  };

  /// Returns each CPU's ticks since boot.
  static std::map<int, Ticks> ReadTicks();

  std::map<int, Ticks> before_ = ReadTicks();
  std::map<int, Ticks> after_;
};

}  // namespace catamount::cli
