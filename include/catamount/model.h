#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "catamount/cores.h"
#include "catamount/image.h"
#include "catamount/operator.h"
#include "catamount/profile.h"
#include "catamount/task.h"  // IWYU pragma: export
#include "catamount/tensor.h"
#include "catamount/transfer.h"  // IWYU pragma: export

namespace catamount {

/// The length of an axis: a number, or an expression over names such as "batch".
using Extent = std::variant<int64_t, std::string>;

/// An input or an output of a model.
struct TensorInfo {
  std::string name;
  DType dtype = DType::kFloat32;
  std::vector<Extent> shape;
};

using NamedTensors = std::map<std::string, Tensor>;

/// One class of a classifier's result. Without labels, `label` is the index as text.
struct Prediction {
  int64_t index = 0;
  std::string label;
  float probability = 0;
};

/// One operator of the simplified graph.
struct LayerInfo {
  std::string name;
  std::string kind;
  std::string attributes;
  std::string type;  ///< Of its first output, such as "float32[batch, 56, 56, 64]".
  /// The arithmetic of a convolution or dense layer: "f32", "half" or "int8". Otherwise empty.
  std::string precision;
  /// The error of its output against the f32 model at compile time, as in QuantizationReport.
  std::optional<double> error;
  /// Why it does not run on the model's target. Empty if it does.
  std::string reason;
};

/// A subgraph that one back end executes.
struct SegmentInfo {
  std::string backend;  ///< "cpu", "gpu" or "reference".
  std::vector<LayerInfo> layers;
  double share = 0;  ///< Its estimated fraction of the model's compute time.
};

/// The results of compiling at a reduced precision. docs/quantization.md has the details.
struct QuantizationReport {
  std::string precision;  ///< As requested: "half" or "int8".
  double tolerance = 0;
  /// The RMS difference from the f32 model over that model's standard deviation, at the worst
  /// output, before a final softmax or sigmoid.
  double error = 0;
  /// For a classifier, the fraction of samples whose top-1 class matches the f32 model's.
  std::optional<double> agreement;

  int64_t calibrated = 0;   ///< The number of samples used for calibration.
  int64_t held_out = 0;     ///< The number used for validation. If 0, the former were used.
  int64_t passed_over = 0;  ///< The number of files skipped because they are not images.

  /// The layers promoted to a higher precision to meet the tolerance, most sensitive first.
  std::vector<std::string> lifted;
  /// The measured speed relative to the f32 model. It is not saved.
  std::optional<double> speedup;
};

/// A model's metadata, other than its inputs and outputs.
struct Description {
  std::string target;                     ///< The target in use on this machine.
  std::vector<std::string> stored_plans;  ///< The targets that a saved file holds plans for.
  PreprocessOptions preprocessing;        ///< Every option; empty if none was configured.
  int64_t labels = 0;                     ///< The number of class labels.
  std::string activation;                 ///< What Classify applies: softmax, sigmoid or none.
  bool any_batch = false;                 ///< Whether a fixed batch size also accepts other sizes.
  /// Whether it is proven that no row of a batch can affect another.
  bool independent_rows = false;
  int64_t weight_bytes = 0;
  std::vector<std::string> operators;  ///< The custom operators needed to load it.
  std::vector<SegmentInfo> segments;
  std::optional<QuantizationReport> quantization;  ///< Set if it was compiled with calibration.
};

/// A compiled model. Copies share it. Every method is thread-safe; its group serializes runs.
class Model {
 public:
  class Impl;
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// The number of threads that a run uses.
  int cores() const;
  /// The core group that it runs on. By default, that is an unpinned group of its own.
  const CoreGroup& group() const;
  /// The name under which its group lists it.
  const std::string& name() const;

  /// Runs the model, and returns all of its outputs in the order of outputs().
  ///
  /// `outputs` may give preallocated tensors for any of them, which are filled and returned. Each
  /// must have the output's exact type and shape, and overlap no input or other output, or else it
  /// throws InputError. Their contents are unspecified after an error.
  std::vector<Tensor> Run(const NamedTensors& inputs, const NamedTensors& outputs = {}) const;
  /// The same for a model with one input.
  std::vector<Tensor> Run(const Tensor& input, const NamedTensors& outputs = {}) const;

  /// Queues a run and returns at once. The inputs' values must not change until it is done.
  std::future<std::vector<Tensor>> Submit(const NamedTensors& inputs) const;
  /// Queues `task`, which must not throw, on the group's first thread. A model's tasks run in
  /// order, round-robin with those of the group's other models. Within a task, calls to the group's
  /// models run immediately. The model lives until the task is done. The queue is unbounded. Throws
  /// InputError if the model is stopped.
  void Post(std::function<void()> task) const;
  /// Calls `task` with each index below `count`, in parallel on the group's threads. It may call
  /// Preprocess and Rank, but must not run a model. The lowest index's exception is rethrown.
  void ForEach(int count, const std::function<void(int)>& task) const;

  /// Rejects new runs and tasks with InputError, and waits for the accepted ones, unless it is
  /// called from a task on the same group.
  void Stop() const;
  /// Accepts runs and tasks again.
  void Start() const;
  /// Stops permanently, leaves the group and frees the plans. The last copy frees the rest.
  void Unload() const;

  /// A second model on `group` that shares this one's weights, including packed ones, and is
  /// stopped and unloaded independently. It is planned at its first run. By default it has the same
  /// name.
  Model Replicate(const GroupChoice& group, std::optional<std::string> name = {}) const;

  /// Throws InputError unless it has the preprocessing that images need.
  void CheckTakesPictures() const;
  /// Decodes an image and applies the model's preprocessing. `max_pixels` lowers the limit on its
  /// size, which is checked against its header.
  PreparedImage Preprocess(const ImageSource& image, std::optional<int64_t> max_pixels = {}) const;

  /// The task that it was compiled or loaded with, or else the one that its file gave evidence for.
  Task task() const;
  /// Whether it is raw only for lack of evidence: no task was named, and it could be a classifier.
  bool IsTaskAmbiguous() const;
  /// Whether task() is Task::kClassify. Classify and Rank also accept a raw model that has one
  /// input and one float output of [batch, classes].
  bool IsClassifier() const;

  /// The `top` most probable classes of an image, best first.
  std::vector<Prediction> Classify(const ImageSource& image, int top = 5) const;
  /// The same for each image of a batch, which is decoded across the group's threads.
  std::vector<std::vector<Prediction>> Classify(std::span<const ImageSource> images,
                                                int top = 5) const;
  /// The same for each row of `scores`, a classifier's output as Run returns it. NaN ranks first,
  /// and makes every probability of a softmax NaN.
  std::vector<std::vector<Prediction>> Rank(const Tensor& scores, int top = 5) const;

  /// Writes the model as one artifact. A file at `path` is replaced atomically.
  void Save(const std::filesystem::path& path) const;

  Description Describe() const;

  /// Seeded random inputs. `shapes` gives whole shapes by input name; a dynamic batch size defaults
  /// to 1, and any other dynamic dimension that is not given is an error.
  NamedTensors SampleInputs(const std::map<std::string, Shape>& shapes = {}) const;

  /// Runs the model `runs` times, and returns the time of each step.
  std::vector<StepTime> Profile(const NamedTensors& inputs, int runs = 20) const;

  Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

struct LoadOptions {
  /// Gives it this many unpinned threads of its own.
  std::optional<int> cores;
  /// Puts it on a group instead. With neither, models go to CoreGroups() round-robin or, if there
  /// are none, get a thread for every core that the process may use.
  std::optional<GroupChoice> group;
  /// The default is the file's name without its extension.
  std::optional<std::string> name;
  /// Must include the custom operators that the model was compiled with.
  Operators operators;
  /// Replaces the task that it was compiled with.
  std::optional<Task> task;
};

/// Maps an artifact that Model::Save wrote.
Model Load(const std::filesystem::path& path, const LoadOptions& options = {});

/// Whether `path` is a file with an artifact's signature. Throws FileError if it cannot be read.
bool IsArtifact(const std::filesystem::path& path);

}  // namespace catamount
