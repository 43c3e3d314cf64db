#include "convert.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>

#include "base/dtype.h"

namespace catamount::python {
namespace {

using ContiguousArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

nb::dlpack::dtype ToDlpack(DType dtype) {
  if (dtype == DType::kFloat16) return {static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
  return VisitType(dtype, []<class T> { return nb::dtype<T>(); });
}

std::optional<DType> FromDlpack(nb::dlpack::dtype type) {
  for (size_t i = 0; i < GetEnumNames(DType{}).size(); ++i) {
    if (const auto dtype = static_cast<DType>(i); ToDlpack(dtype) == type) return dtype;
  }
  return std::nullopt;
}

/// The name and value of one field of a result dataclass.
struct Field {
  Field(const char* field_name, nb::object object) : name(field_name), value(std::move(object)) {}
  template <class T>
  Field(const char* field_name, const T& member) : Field(field_name, ToPython(member)) {}

  const char* name;
  nb::object value;
};

/// Returns an instance of the dataclass `type_name` of catamount._results. It sets the slots as a
/// frozen dataclass's __init__ does, without the cost of calling that in the interpreter.
nb::object MakeResult(const char* type_name, std::initializer_list<Field> fields) {
  // The GIL guards this. A dynamic initializer could deadlock, as an import may release the GIL.
  static nb::handle results_module;
  if (!results_module) results_module = nb::module_::import_("catamount._results").release();

  const nb::object type = results_module.attr(type_name);
  nb::object result =
      nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0));
  if (!result.is_valid()) throw nb::python_error();
  for (const Field& field : fields) {
    const nb::object name = nb::steal(PyUnicode_InternFromString(field.name));
    if (!name.is_valid() || !field.value.is_valid() ||
        PyObject_GenericSetAttr(result.ptr(), name.ptr(), field.value.ptr()) != 0) {
      throw nb::python_error();
    }
  }
  return result;
}

nb::object MakePoint(double x, double y) { return nb::make_tuple(x, y); }

}  // namespace

Tensor ToTensor(nb::handle array, std::string_view role, std::string_view name) {
  const auto view = std::make_shared<ContiguousArray>();
  const std::optional<DType> dtype =
      nb::try_cast(array, *view, /*convert=*/false) ? FromDlpack(view->dtype()) : std::nullopt;
  if (!dtype) {
    const nb::object type = array.attr("dtype");
    Fail<InputError>("the {} '{}' has the type {}; expected one of {}", role, name,
                     nb::str(nb::handle(type)).c_str(), fmt::join(GetEnumNames(DType{}), ", "));
  }
  return Tensor::Borrow(*dtype, Shape(view->shape_ptr(), view->shape_ptr() + view->ndim()),
                        view->data(), view);
}

nb::object ToPython(Tensor tensor) {
  auto* owned = new Tensor(std::move(tensor));
  const nb::capsule owner(owned,
                          [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const std::vector<size_t> shape(owned->shape().begin(), owned->shape().end());
  return nb::ndarray<nb::numpy>(owned->bytes().data(), shape.size(), shape.data(), owner,
                                /*strides=*/nullptr, ToDlpack(owned->dtype()))
      .cast();
}

nb::object ToPython(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::object ToPython(const Extent& extent) {
  const auto* expression = std::get_if<std::string>(&extent);
  return expression != nullptr ? ToPython(*expression) : nb::cast(std::get<int64_t>(extent));
}

nb::object ToPython(const TensorInfo& info) {
  const nb::object dtype =
      nb::module_::import_("numpy").attr("dtype")(std::string(ToString(info.dtype)));
  return MakeResult("TensorInfo", {{"name", info.name}, {"shape", info.shape}, {"dtype", dtype}});
}

nb::object ToPython(const PreparedImage& image) {
  const auto& transform = image.placement;
  return MakeResult("PreparedImage",
                    {{"array", image.tensor},
                     {"scale", MakePoint(transform.scale_x, transform.scale_y)},
                     {"offset", MakePoint(transform.offset_x, transform.offset_y)}});
}

nb::object ToPython(const Prediction& prediction) {
  return MakeResult("Prediction", {{"index", prediction.index},
                                   {"label", prediction.label},
                                   {"probability", prediction.probability}});
}

nb::object ToPython(const LayerInfo& layer) {
  return MakeResult("Layer", {{"name", layer.name},
                              {"kind", layer.kind},
                              {"attributes", layer.attributes},
                              {"type", layer.type},
                              {"precision", layer.precision},
                              {"error", layer.error},
                              {"reason", layer.reason}});
}

nb::object ToPython(const SegmentInfo& segment) {
  return MakeResult(
      "Segment",
      {{"backend", segment.backend}, {"layers", segment.layers}, {"share", segment.share}});
}

nb::object ToPython(const QuantizationReport& report) {
  return MakeResult("QuantizationReport", {{"precision", report.precision},
                                           {"tolerance", report.tolerance},
                                           {"error", report.error},
                                           {"agreement", report.agreement},
                                           {"calibrated", report.calibrated},
                                           {"held_out", report.held_out},
                                           {"passed_over", report.passed_over},
                                           {"lifted", report.lifted},
                                           {"speedup", report.speedup}});
}

nb::object ToPython(const Description& description) {
  return MakeResult("Description", {{"target", description.target},
                                    {"stored_plans", description.stored_plans},
                                    {"preprocessing", nb::cast(description.preprocessing)},
                                    {"labels", description.labels},
                                    {"activation", description.activation},
                                    {"any_batch", description.any_batch},
                                    {"weight_bytes", description.weight_bytes},
                                    {"operators", description.operators},
                                    {"segments", description.segments},
                                    {"quantization", description.quantization}});
}

nb::object ToPython(const StepTime& step) {
  return MakeResult("StepTime", {{"layer", step.layer},
                                 {"kernel", step.kernel},
                                 {"multiply_adds", step.multiply_adds},
                                 {"seconds", step.seconds},
                                 {"floor_seconds", step.floor_seconds},
                                 {"memory_bound", step.memory_bound}});
}

nb::object ToPython(const Deviation& deviation) {
  return MakeResult("Deviation", {{"name", deviation.name}, {"error", deviation.error}});
}

nb::object ToPython(const LayerDeviation& layer) {
  return MakeResult("LayerDeviation", {{"name", layer.name},
                                       {"kinds", layer.kinds},
                                       {"precision", layer.precision},
                                       {"error", layer.error},
                                       {"limit", layer.limit}});
}

nb::object ToPython(const Verification& verification) {
  return MakeResult("Verification", {{"tolerance", verification.tolerance},
                                     {"outputs", verification.outputs},
                                     {"layers", verification.layers},
                                     {"first_difference", verification.first_difference}});
}

nb::object ToPython(const Accuracy& accuracy) {
  return MakeResult("Accuracy", {{"top1", accuracy.top1}, {"top5", accuracy.top5}});
}

nb::object ToPython(const Evaluation& evaluation) {
  return MakeResult("Evaluation", {{"pictures", evaluation.pictures},
                                   {"passed_over", evaluation.passed_over},
                                   {"accuracy", evaluation.accuracy},
                                   {"against", evaluation.against},
                                   {"agreement", evaluation.agreement}});
}

nb::object ToPython(const GroupStatus& status) {
  return MakeResult("GroupStatus", {{"cores", status.cores},
                                    {"cpus", status.cpus},
                                    {"models", status.models},
                                    {"waiting", status.waiting},
                                    {"turns", status.turns},
                                    {"busy_seconds", status.busy_seconds}});
}

}  // namespace catamount::python
