#include "backends/cpu/step_profiler.h"

#include <numeric>

namespace catamount::cpu {

StepProfiler::StepProfiler(const Schedule& schedule, int worker_count) : schedule_(schedule) {
  for (const auto& step : schedule.steps) {
    records_.emplace_back(worker_count, Record{{}, std::vector<double>(step->members.size())});
  }
  start_ = Clock::now();
}

void StepProfiler::AppendTimes(std::vector<StepTime>& times, const Roofline& roofline) const {
  Clock::time_point start = start_;
  for (size_t index = 0; index < records_.size(); ++index) {
    const Step& step = *schedule_.steps[index];
    Clock::time_point end = start;
    std::vector<double> member_seconds(step.members.size());
    for (const Record& record : records_[index]) {
      end = std::max(end, record.end);
      std::ranges::transform(member_seconds, record.seconds, member_seconds.begin(), std::plus());
    }
    const double seconds = std::chrono::duration<double>(end - start).count();
    start = end;
    if (step.members.empty()) times.emplace_back(roofline.Describe(step.info)).seconds = seconds;
    const double total = std::reduce(member_seconds.begin(), member_seconds.end());
    for (size_t i = 0; i < step.members.size(); ++i) {
      StepTime& member = times.emplace_back(roofline.Describe(step.members[i]->info));
      member.kernel += ", " + step.info.kernel;
      member.seconds = seconds * member_seconds[i] / total;
    }
  }
}

}  // namespace catamount::cpu
