#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "catamount/debug.h"
#include "catamount/image.h"
#include "catamount/model.h"
#include "catamount/progress.h"
#include "catamount/shapes.h"  // IWYU pragma: export
#include "catamount/tensor.h"

namespace catamount {

/// Returns the next batch of calibration inputs, of any batch size, or nullopt at the end. It is
/// iterated once. The empty name denotes a model's only input.
using InputStream = std::function<std::optional<NamedTensors>()>;

struct CompileOptions {
  /// A .caffemodel or .params file. By default it is found by name in the model's directory.
  std::optional<std::filesystem::path> weights;
  /// Selects the checkpoint of an MXNet model.
  std::optional<int> epoch;

  /// Shapes by input name, which override the file's dynamic or static dimensions. The first
  /// dimension may be kFreeBatch.
  std::map<std::string, Shape> shapes;
  /// The tensors at which the compiled subgraph starts and ends. The default is the whole model.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// Custom operators, for node types that Catamount does not implement.
  Operators operators;

  /// Targets in order of preference: "cpu" (this machine), a CPU name such as "haswell", "gpu",
  /// "cuda", "opencl", "cuda:1" or "reference". The first available one is used. A CPU target runs
  /// on any CPU, but a GPU target never falls back to one. Save stores a plan for each CPU target.
  std::vector<std::string> targets = {"cpu"};
  /// Layers to run on the CPU instead of the GPU, by name or by kind, such as "lrn".
  std::vector<std::string> on_cpu;
  /// Whether Save stores plans. Without them the file is smaller, and loading packs the weights.
  bool plans = true;

  PreprocessOptions preprocess;
  /// The default is Task::kClassify if `labels` or `activation` is set, if the graph outputs
  /// probabilities, or if its final dense layer has an ImageNet class count; else Task::kRaw.
  std::optional<Task> task;
  /// Class names: a text or JSON file, or the names themselves.
  std::variant<std::vector<std::string>, std::filesystem::path> labels;
  /// Converts scores to probabilities: "softmax", "sigmoid" or "none". The default is the graph's
  /// final activation, else softmax, or sigmoid for a single class.
  std::optional<std::string> activation;

  /// "f32", "half" or "int8". int8 needs `calibration`.
  std::string precision = "f32";
  /// Calibration data: a directory of images, a text file that lists images, or a tensor stream.
  std::variant<std::monostate, std::filesystem::path, InputStream> calibration;
  /// The maximum QuantizationReport::error. Layers are promoted to a higher precision until it is
  /// met. Requires `calibration`.
  std::optional<double> tolerance;
  Progress progress;

  /// The thread count, core group and display name, as in LoadOptions.
  std::optional<int> cores;
  std::optional<GroupChoice> group;
  std::optional<std::string> name;

  /// For debugging: stops graph simplification after this many rewrites, so that a wrong result can
  /// be bisected to a single rewrite.
  std::optional<int64_t> max_rewrites;
  CompileObserver observer;
};

/// Imports and compiles a model file. Its format is detected from its contents.
Model Compile(const std::filesystem::path& path, const CompileOptions& options = {});

}  // namespace catamount
