#include "cli/cpu_load.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

namespace catamount::cli {

CpuLoad::CpuLoad() {
  // The kernel counts ticks of 10 ms, so this interval gives a resolution of 4%.
  std::this_thread::sleep_for(std::chrono::milliseconds(250));
  after_ = ReadTicks();
}

double CpuLoad::GetMean(const std::vector<int>& cpus) const {
  Ticks sum;
  for (const int cpu : cpus) {
    if (!before_.contains(cpu) || !after_.contains(cpu)) continue;
    sum.busy += after_.at(cpu).busy - before_.at(cpu).busy;
    sum.total += after_.at(cpu).total - before_.at(cpu).total;
  }
  return sum.total > 0 ? std::min(static_cast<double>(sum.busy) / sum.total, 1.0) : 0;
}

std::map<int, CpuLoad::Ticks> CpuLoad::ReadTicks() {
  constexpr int kIdle = 3;
  constexpr int kIoWait = 4;
  // Excludes steal time, which follows and belongs to no local process.
  constexpr int kColumns = 7;
  std::map<int, Ticks> ticks;
  std::ifstream file("/proc/stat");
  for (std::string line; std::getline(file, line) && line.starts_with("cpu");) {
    if (line.starts_with("cpu ")) continue;
    std::istringstream columns(line.substr(3));
    int cpu = 0;
    columns >> cpu;
    for (int64_t column = 0, count = 0; column < kColumns && columns >> count; ++column) {
      ticks[cpu].total += count;
      if (column != kIdle && column != kIoWait) ticks[cpu].busy += count;
    }
  }
  return ticks;
}

}  // namespace catamount::cli
