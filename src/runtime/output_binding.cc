#include "runtime/output_binding.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/check.h"

namespace catamount {
namespace {

bool HasOverlap(const Tensor& a, const Tensor& b) {
  if (a.device() != b.device() || a.size() == 0 || b.size() == 0) return false;
  if (a.device().type == DeviceId::Type::kOpenCl) return a.data() == b.data();  // Opaque handles.
  const auto a_begin = reinterpret_cast<uintptr_t>(a.data());
  const auto b_begin = reinterpret_cast<uintptr_t>(b.data());
  return a_begin < b_begin + b.size_bytes() && b_begin < a_begin + a.size_bytes();
}

}  // namespace

PreallocatedOutputs BindOutputs(const NamedTensors& named, const std::vector<TensorInfo>& infos,
                                std::span<const Tensor> inputs) {
  PreallocatedOutputs preallocated;
  for (const auto& [name, tensor] : named) {
    const auto info = std::ranges::find(infos, name, &TensorInfo::name);
    if (info == infos.end()) {
      std::vector<std::string> names(infos.size());
      std::ranges::transform(infos, names.begin(), &TensorInfo::name);
      Fail<InputError>("there is no output '{}'; the model gives '{}'", name,
                       fmt::join(names, "', '"));
    }
    for (const Tensor& input : inputs) {
      Check<InputError>(!HasOverlap(tensor, input), "output '{}' overlaps an input in memory",
                        name);
    }
    for (const auto& [index, other] : preallocated) {
      Check<InputError>(!HasOverlap(tensor, other), "outputs '{}' and '{}' overlap in memory",
                        infos[index].name, name);
    }
    preallocated[info - infos.begin()] = tensor;
  }
  return preallocated;
}

void FillOutputs(const PreallocatedOutputs& preallocated, const std::vector<TensorInfo>& infos,
                 std::vector<Tensor>& results) {
  for (const auto& entry : preallocated) {
    const Tensor& destination = entry.second;
    Tensor& result = results[entry.first];
    if (result.data() == destination.data() && result.size() > 0) continue;
    WithErrorContext(fmt::format("output '{}'", infos[entry.first].name),
                     [&] { CopyTensor(result, destination); });
    result = destination;
  }
}

}  // namespace catamount
