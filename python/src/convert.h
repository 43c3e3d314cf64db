// Conversions between the C++ API's values and Python objects. Each result struct becomes the
// dataclass in catamount._results that has the same fields.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "catamount/catamount.h"

namespace catamount::python {

namespace nb = nanobind;

/// Wraps an aligned, C-contiguous array without copying it. `role` ("input" or "output") and
/// `name` identify the array in the error for an unsupported dtype.
Tensor ToTensor(nb::handle array, std::string_view role, std::string_view name);

/// Returns a NumPy array that shares the tensor's memory.
nb::object ToPython(Tensor tensor);

/// Replaces invalid UTF-8 sequences, since names and labels come from model files.
nb::object ToPython(const std::string& text);

nb::object ToPython(const Extent& extent);
nb::object ToPython(const TensorInfo& info);
nb::object ToPython(const PreparedImage& image);
nb::object ToPython(const Prediction& prediction);
nb::object ToPython(const LayerInfo& layer);
nb::object ToPython(const SegmentInfo& segment);
nb::object ToPython(const QuantizationReport& report);
nb::object ToPython(const Description& description);
nb::object ToPython(const StepTime& step);
nb::object ToPython(const Deviation& deviation);
nb::object ToPython(const LayerDeviation& layer);
nb::object ToPython(const Verification& verification);
nb::object ToPython(const Accuracy& accuracy);
nb::object ToPython(const Evaluation& evaluation);
nb::object ToPython(const GroupStatus& status);

template <class T>
  requires std::is_arithmetic_v<T>
nb::object ToPython(T number) {
  return nb::cast(number);
}

template <class T>
nb::object ToPython(const std::optional<T>& value) {
  return value ? ToPython(*value) : nb::none();
}

/// Returns a tuple.
template <class T>
nb::object ToPython(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(ToPython(item));
  return nb::tuple(list);
}

}  // namespace catamount::python
