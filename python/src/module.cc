// The extension module catamount._core: direct bindings of the C++ API, which the package wraps.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <future>
#include <utility>

#include "base/option_names.h"
#include "base/output_guard.h"
#include "catamount/interrupt.h"
#include "convert.h"
#include "operators.h"

namespace catamount::python {
namespace {

using Path = std::filesystem::path;
using Shapes = std::map<std::string, Shape>;
using ImageArgument = std::variant<nb::bytes, Path>;

/// Whether this thread is inside HandleSignals, which has interrupted a Catamount call.
thread_local bool is_handling_signals = false;

/// Runs Python's handlers for pending signals, and throws any exception that they raise, such as
/// KeyboardInterrupt. The caller must not hold the GIL.
void HandleSignals() {
  if (gettid() != getpid()) return;  // Python handles signals only on the main thread.
  const nb::gil_scoped_acquire gil;
  is_handling_signals = true;
  const bool has_raised = PyErr_CheckSignals() != 0;
  is_handling_signals = false;
  if (has_raised) throw nb::python_error();
}

/// Releases the GIL for its lifetime, and lets signal handlers interrupt the enclosed call.
///
/// During interpreter shutdown, Python before 3.14 terminates a daemon thread that acquires the GIL
/// by unwinding its stack. Unwinding out of a destructor would abort the process, so the thread
/// blocks forever instead.
class GilReleaseScope {
 public:
  GilReleaseScope() {
    // The handler would deadlock, waiting for the run that it has interrupted.
    if (is_handling_signals) {
      throw InputError("a signal handler cannot use Catamount while it interrupts a call to it");
    }
    state_ = PyEval_SaveThread();
  }
  GilReleaseScope(const GilReleaseScope&) = delete;
  GilReleaseScope& operator=(const GilReleaseScope&) = delete;
  ~GilReleaseScope() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = nullptr;
  InterruptScope scope_{HandleSignals};
};

/// Calls `function`, which must not use Python objects, without the GIL. Converts its result.
template <class Function>
nb::object CallWithoutGil(const Function& function) {
  return ToPython([&] {
    const GilReleaseScope released;
    return function();
  }());
}

NamedTensors ToTensors(const nb::dict& arrays, std::string_view role = "input") {
  NamedTensors tensors;
  for (const auto& [key, array] : arrays) {
    const std::string name = nb::str(key).c_str();
    tensors[name] = ToTensor(array, role, name);
  }
  return tensors;
}

/// The result points into `image`, which must outlive it.
ImageSource ToImageSource(const ImageArgument& image) {
  const auto* bytes = std::get_if<nb::bytes>(&image);
  if (bytes == nullptr) return std::get<Path>(image);
  return std::span(static_cast<const std::byte*>(bytes->data()), bytes->size());
}

/// Wraps `callback`, which may be None and must outlive the result. The result acquires the GIL.
Progress ToProgress(nb::handle callback) {
  return [callback](std::string_view stage, int64_t done, int64_t total) {
    const nb::gil_scoped_acquire gil;
    if (!callback.is_none()) callback(std::string(stage), done, total);
  };
}

/// Wraps an `iterator` of array dicts, which must outlive the result. The result acquires the GIL.
InputStream ToInputStream(nb::handle iterator) {
  return [iterator]() -> std::optional<NamedTensors> {
    const nb::gil_scoped_acquire gil;
    const nb::object arrays = nb::steal(PyIter_Next(iterator.ptr()));
    if (arrays.is_valid()) return ToTensors(nb::cast<nb::dict>(arrays));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return std::nullopt;
  };
}

/// `calibration` is None, a path, or an iterator.
Model CompileModel(const Path& path, CompileOptions options, nb::handle calibration,
                   nb::handle progress) {
  if (PyIter_Check(calibration.ptr()) != 0) {
    options.calibration = ToInputStream(calibration);
  } else if (!calibration.is_none()) {
    options.calibration = nb::cast<Path>(calibration);
  }
  options.progress = ToProgress(progress);
  const GilReleaseScope released;
  return Compile(path, options);
}

void TranslateError(const std::exception_ptr& exception, void* /*payload*/) {
  const auto raise = [](const char* type, const Error& error) {
    PyErr_SetObject(nb::module_::import_("catamount._errors").attr(type).ptr(),
                    ToPython(std::string(error.what())).ptr());
  };
  try {
    std::rethrow_exception(exception);
  } catch (const FileError& error) {
    raise("FileError", error);
  } catch (const ModelError& error) {
    raise("ModelError", error);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const Error& error) {
    raise("Error", error);
  }
}

/// The future of a run that Model::Submit has queued.
struct PendingRun {
  std::future<std::vector<Tensor>> outputs;
};

/// Copies the inputs, so that the core group's thread does not need the GIL to free them.
PendingRun SubmitRun(const Model& model, const nb::dict& arrays) {
  const NamedTensors inputs = ToTensors(arrays);
  const GilReleaseScope released;
  NamedTensors copies;
  for (const auto& [name, input] : inputs) {
    copies[name] = Tensor::Copy(input.dtype(), input.shape(), input.bytes());
  }
  return {model.Submit(copies)};
}

/// Runs the model with preallocated outputs. `buffers` has writable arrays by output name, and
/// those same objects appear in the result.
nb::tuple RunInto(const Model& model, const nb::dict& arrays, const nb::dict& buffers) {
  const NamedTensors inputs = ToTensors(arrays);
  const NamedTensors preallocated = ToTensors(buffers, "output");
  const std::vector<Tensor> outputs = [&] {
    const GilReleaseScope released;
    return model.Run(inputs, preallocated);
  }();
  nb::list results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const nb::object name = ToPython(model.outputs()[i].name);
    results.append(buffers.contains(name) ? nb::object(buffers[name]) : ToPython(outputs[i]));
  }
  return nb::tuple(results);
}

void BindGroups(nb::module_& module, nb::class_<Model> model_class) {
  nb::class_<PendingRun>(module, "PendingRun").def("wait", [](PendingRun& run) {
    return CallWithoutGil([&] { return run.outputs.get(); });
  });
  const nb::call_guard<GilReleaseScope> without_gil;
  model_class.def("name", [](const Model& model) { return ToPython(model.name()); })
      .def("group_status", [](const Model& model) { return ToPython(model.group().Status()); })
      .def("submit", &SubmitRun)
      .def("start", &Model::Start)
      .def("stop", &Model::Stop, without_gil)
      .def("unload", &Model::Unload, without_gil)
      .def(
          "replicate",
          [](const Model& model, int group, const std::optional<std::string>& name) {
            return model.Replicate(group, name);
          },
          nb::arg("group"), nb::arg("name").none(), without_gil);
  module.def(
      "set_core_groups", [](const std::string& sizes) { SetCoreGroups(ParseGroupSizes(sizes)); },
      without_gil);
  module.def("get_core_groups", [] {
    return CallWithoutGil([] {
      std::vector<GroupStatus> statuses;
      std::ranges::transform(CoreGroups(), std::back_inserter(statuses), &CoreGroup::Status);
      return statuses;
    });
  });
}

nb::class_<Model> BindModel(nb::module_& module) {
  return nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return ToPython(model.inputs()); })
      .def("outputs", [](const Model& model) { return ToPython(model.outputs()); })
      .def("cores", &Model::cores)
      .def("task", [](const Model& model) { return std::string(ToString(model.task())); })
      .def("is_classifier", &Model::IsClassifier)
      .def("save", &Model::Save, nb::call_guard<GilReleaseScope>())
      .def("export_onnx", &ExportOnnx, nb::call_guard<GilReleaseScope>())
      .def("describe",
           [](const Model& model) { return CallWithoutGil([&] { return model.Describe(); }); })
      .def("run",
           [](const Model& model, const nb::dict& arrays) {
             const NamedTensors inputs = ToTensors(arrays);
             return CallWithoutGil([&] { return model.Run(inputs); });
           })
      .def("run_into", &RunInto)
      .def("preprocess",
           [](const Model& model, const ImageArgument& image) {
             const ImageSource source = ToImageSource(image);
             return CallWithoutGil([&] { return model.Preprocess(source); });
           })
      .def("classify",
           [](const Model& model, const std::vector<ImageArgument>& images, int top) {
             std::vector<ImageSource> sources;
             sources.reserve(images.size());
             for (const ImageArgument& image : images) sources.push_back(ToImageSource(image));
             return CallWithoutGil([&] { return model.Classify(std::span(sources), top); });
           })
      .def("sample_inputs",
           [](const Model& model, const Shapes& shapes) {
             nb::dict arrays;
             for (const auto& [name, input] : model.SampleInputs(shapes)) {
               arrays[ToPython(name)] = ToPython(input);
             }
             return arrays;
           })
      .def("profile",
           [](const Model& model, const nb::dict& arrays, int runs) {
             const NamedTensors inputs = ToTensors(arrays);
             return CallWithoutGil([&] { return model.Profile(inputs, runs); });
           })
      .def(
          "evaluate",
          [](const Model& model, const Path& data, const std::optional<Model>& against,
             nb::handle progress) {
            const EvaluateOptions options = {against, ToProgress(progress)};
            return CallWithoutGil([&] { return Evaluate(model, data, options); });
          },
          nb::arg("data"), nb::arg("against").none(), nb::arg("progress").none())
      .def("verify", [](const Model& model, const nb::dict& arrays, double tolerance) {
        const NamedTensors inputs = ToTensors(arrays);
        return CallWithoutGil([&] { return Verify(model, inputs, tolerance); });
      });
}

template <class Options>
void SetOperators(Options& options, const nb::dict& functions) {
  options.operators = ToOperators(functions);
}

template <class Options>
void SetTask(Options& options, const std::string& name) {
  options.task = ParseTask(name);
}

void BindCompileAndLoad(nb::module_& module) {
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::init<>())
      .def("set_operators", &SetOperators<CompileOptions>)
      .def("set_task", &SetTask<CompileOptions>)
      .def_rw("weights", &CompileOptions::weights, nb::for_setter(nb::arg().none()))
      .def_rw("epoch", &CompileOptions::epoch, nb::for_setter(nb::arg().none()))
      .def_rw("shapes", &CompileOptions::shapes)
      .def_rw("inputs", &CompileOptions::inputs)
      .def_rw("outputs", &CompileOptions::outputs)
      .def_rw("targets", &CompileOptions::targets)
      .def_rw("on_cpu", &CompileOptions::on_cpu)
      .def_rw("plans", &CompileOptions::plans)
      .def_rw("preprocess", &CompileOptions::preprocess)
      .def_rw("labels", &CompileOptions::labels)
      .def_rw("activation", &CompileOptions::activation, nb::for_setter(nb::arg().none()))
      .def_rw("precision", &CompileOptions::precision)
      .def_rw("tolerance", &CompileOptions::tolerance, nb::for_setter(nb::arg().none()))
      .def_rw("cores", &CompileOptions::cores, nb::for_setter(nb::arg().none()))
      .def_rw("group", &CompileOptions::group, nb::for_setter(nb::arg().none()))
      .def_rw("name", &CompileOptions::name, nb::for_setter(nb::arg().none()));
  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init<>())
      .def("set_operators", &SetOperators<LoadOptions>)
      .def("set_task", &SetTask<LoadOptions>)
      .def_rw("cores", &LoadOptions::cores, nb::for_setter(nb::arg().none()))
      .def_rw("group", &LoadOptions::group, nb::for_setter(nb::arg().none()))
      .def_rw("name", &LoadOptions::name, nb::for_setter(nb::arg().none()));
  module.def("compile", &CompileModel, nb::arg("path"), nb::arg("options"),
             nb::arg("calibration").none(), nb::arg("progress").none());
  module.def("load", &Load, nb::call_guard<GilReleaseScope>());
  module.def("check_artifact_output",
             [](const Path& path) { CheckOutputPath(path, OutputFormat::kArtifact); });
  module.def("has_image_extension", &HasImageExtension);
  module.def("has_image_signature", [](const nb::bytes& header) {
    return HasImageSignature(std::as_bytes(std::span(header.c_str(), header.size())));
  });
  module.attr("IMAGE_SIGNATURE_BYTES") = kImageSignatureBytes;
}

}  // namespace
}  // namespace catamount::python

NB_MODULE(_core, module) {
  catamount::SetFrontEnd(catamount::FrontEnd::kPython);
  module.attr("version") = CATAMOUNT_VERSION;
  nanobind::set_leak_warnings(false);  // A daemon thread may hold a model when Python exits.
  nanobind::register_exception_translator(&catamount::python::TranslateError);
  catamount::python::BindGroups(module, catamount::python::BindModel(module));
  catamount::python::BindCompileAndLoad(module);
}
