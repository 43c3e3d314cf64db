#include "backends/backend.h"

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/gpu/backend.h"
#include "base/check.h"

namespace catamount {

std::shared_ptr<const Backend> FindBackend(std::string_view target,
                                           const std::vector<std::string>& on_cpu) {
  if (target == "reference") return nullptr;
  if (target == "cpu") return cpu::MakeBackend(cpu::GetHostTarget());
  if (gpu::IsTarget(target)) return gpu::MakeBackend(target, on_cpu);
  std::string names;
  for (const cpu::Target& known : cpu::GetTargets()) {
    if (known.name == target) return cpu::MakeBackend(known);
    names += fmt::format(", {}", known.name);
  }
  Fail<InputError>(
      "unknown target '{}'; expected one of cpu, gpu, cuda[:N], opencl[:N], reference{}", target,
      names);
}

std::shared_ptr<const Backend> ChooseBackend(const std::vector<std::string>& targets,
                                             const std::vector<std::string>& on_cpu) {
  Check<InputError>(!targets.empty(), "the list of targets is empty; use 'cpu' for this machine");
  std::vector<std::shared_ptr<const Backend>> backends;
  backends.reserve(targets.size());
  for (const std::string& target : targets) backends.push_back(FindBackend(target, on_cpu));
  if (backends.size() == 1 && gpu::IsTarget(targets[0])) return backends[0];  // Loads no driver.
  const auto available = std::ranges::find_if(
      backends, [](const auto& backend) { return backend == nullptr || backend->IsAvailable(); });
  if (available != backends.end()) return *available;
  return std::ranges::all_of(targets, gpu::IsTarget) ? backends[0] : FindBackend("cpu");
}

}  // namespace catamount
