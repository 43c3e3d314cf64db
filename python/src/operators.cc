#include "operators.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <memory>

#include "base/dtype.h"

namespace catamount::python {
namespace {

using SharedFunction = std::shared_ptr<PyObject>;

/// Calls `function`, which acquires the GIL. During interpreter shutdown, Python before 3.14
/// terminates such a thread by unwinding its stack, which would abort the process, so the thread
/// blocks forever instead. `function` must own no resources.
template <class Function>
auto CallOrBlockAtShutdown(const Function& function) {
  try {
    return function();
  } catch (...) {
    while (true) pause();
  }
}

class GilAcquireScope {
 public:
  GilAcquireScope() = default;
  GilAcquireScope(const GilAcquireScope&) = delete;
  GilAcquireScope& operator=(const GilAcquireScope&) = delete;
  ~GilAcquireScope() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = CallOrBlockAtShutdown(PyGILState_Ensure);
};

SharedFunction ShareFunction(nb::handle function) {
  return {function.inc_ref().ptr(), [](PyObject* object) {
            if (Py_IsInitialized() == 0) return;
            const GilAcquireScope gil;
            Py_DECREF(object);
          }};
}

template <class T>
nb::object AttributeToPython(const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    // surrogateescape preserves every byte, since some formats store binary data in strings.
    return nb::steal(PyUnicode_DecodeUTF8(value.data(), std::ssize(value), "surrogateescape"));
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return ToPython(value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    return nb::cast(value);
  } else {
    nb::list list;
    for (const auto& element : value) {
      list.append(AttributeToPython<typename T::value_type>(element));
    }
    return list;
  }
}

nb::list CallOperatorFunction(const SharedFunction& function, nb::handle inputs,
                              const CustomLayer& layer) {
  nb::dict attributes;
  for (const auto& [name, value] : layer.attributes) {
    attributes[ToPython(name)] =
        std::visit([](const auto& attribute) { return AttributeToPython(attribute); }, value);
  }
  const nb::tuple arguments =
      nb::make_tuple(inputs, attributes, nb::bytes(layer.onnx.data(), layer.onnx.size()));
  PyObject* result =
      CallOrBlockAtShutdown([&] { return PyObject_CallObject(function.get(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::cast<nb::list>(nb::steal(result));
}

Operator ToOperator(nb::handle run, nb::handle shapes) {
  Operator custom_operator;
  custom_operator.run = [function = ShareFunction(run)](const std::vector<Tensor>& inputs,
                                                        const CustomLayer& layer) {
    const GilAcquireScope gil;
    std::vector<Tensor> outputs;
    for (const nb::handle array : CallOperatorFunction(function, ToPython(inputs), layer)) {
      // Copied, because the function may reuse its array, and freeing that requires the GIL.
      const Tensor view = ToTensor(array, "output", layer.name);
      outputs.push_back(Tensor::Copy(view.dtype(), view.shape(), view.bytes()));
    }
    return outputs;
  };
  if (shapes.is_none()) return custom_operator;
  custom_operator.shapes = [function = ShareFunction(shapes)](const std::vector<Shape>& inputs,
                                                              const CustomLayer& layer) {
    const GilAcquireScope gil;
    std::vector<OutputType> types;
    for (const nb::handle type : CallOperatorFunction(function, nb::cast(inputs), layer)) {
      types.push_back({nb::cast<Shape>(type[0]),
                       ParseEnum<DType>(nb::cast<std::string>(type[1]), "element type")});
    }
    return types;
  };
  return custom_operator;
}

}  // namespace

Operators ToOperators(const nb::dict& functions) {
  Operators operators;
  for (const auto& [name, pair] : functions) {
    operators[nb::cast<std::string>(name)] = ToOperator(pair[0], pair[1]);
  }
  return operators;
}

}  // namespace catamount::python
