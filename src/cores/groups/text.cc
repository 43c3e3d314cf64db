// Parsing and formatting of group sizes, CPU lists and lease holders.
#include "base/text.h"

#include <ranges>

#include "base/check.h"
#include "catamount/cores.h"
#include "cores/thread_pool.h"

namespace catamount {

std::vector<int> ParseGroupSizes(std::string_view text) {
  std::string_view rest = Trim(text);
  if (rest.starts_with('[') && rest.ends_with(']')) {
    rest = Trim(rest.substr(1, rest.size() - 2));
  }
  std::vector<int> sizes;
  for (const auto entry : std::views::split(rest, ',')) {
    const auto size = ParseNumber(Trim({entry.begin(), entry.end()}), 1, ThreadPool::kMaxSize);
    Check<InputError>(size.has_value(),
                      "expected comma-separated core group sizes from 1 to {}, such as 1,2,1, but "
                      "got '{}'",
                      ThreadPool::kMaxSize, text);
    sizes.push_back(*size);
  }
  return sizes;
}

std::string ToString(const CoreHolder& holder) {
  if (holder.user.empty()) return "an unnamed process";
  if (!holder.pid) {
    return fmt::format("{} (of {}, in another container)", holder.program, holder.user);
  }
  return fmt::format("{} (process {} of {})", holder.program, *holder.pid, holder.user);
}

std::string CpuRanges(std::span<const int> cpus) {
  std::string text;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ",", cpus[first]);
    if (last > first) text += fmt::format("-{}", cpus[last]);
  }
  return text;
}

}  // namespace catamount
