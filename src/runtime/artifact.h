// The .catm file. docs/artifact.md describes its layout.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/weight_store.h"
#include "base/file.h"
#include "catamount/image.h"
#include "catamount/model.h"
#include "graph/graph.h"
#include "runtime/scores.h"

namespace catamount {

/// The expensive part of a plan, its packed weights. The steps are derived from the graph at load
/// time, which is fast and leaves no untrusted offsets in the file.
struct StoredPlan {
  std::vector<std::string> targets;  ///< The targets that it was created for.
  std::string packing;               ///< Their Backend::packing().
  std::vector<WeightStore::Entry> weights;
};

/// The contents of a compiled model.
struct Artifact {
  std::shared_ptr<const Graph> graph;
  PreprocessOptions preprocessing;  ///< Every option's value; empty if there is no preprocessing.
  /// The image that the option `mean` names, unless its file was missing.
  std::optional<Tensor> mean_image;
  std::vector<std::string> labels;
  Activation activation = Activation::kNone;
  /// Whether the rows of a batch are proven independent.
  bool independent_rows = false;
  /// Whether the batch size is static, and the source model has independent rows at every other
  /// size. Those sizes then run as micro-batches.
  bool any_batch = false;

  /// From CompileOptions, so that a loaded model is saved as it was compiled.
  std::vector<std::string> targets = {"cpu"};
  std::vector<std::string> on_cpu;
  bool saves_plans = true;
  std::vector<StoredPlan> plans;

  std::optional<QuantizationReport> quantization;
  /// LayerInfo::error, by the name of a convolution or a dense layer.
  std::map<std::string, double> layer_errors;

  /// Unset in format version 1, where every graph with a class count is a classifier.
  std::optional<Task> task;
  bool is_task_inferred = false;  ///< Whether the user specified no task.
  /// The inputs' dynamic dimensions that may be 0. The graph assumes that the others are not.
  std::vector<std::string> symbols_allowing_zero;

  /// The files that it was compiled or loaded from. They are not saved.
  SourceFiles sources;
  /// Every blob of the file that it was loaded from.
  std::vector<Blob> stored_blobs;
};

/// The first bytes of the file.
struct ArtifactHeader {
  /// The high bit and the line ending detect corruption by a text-mode transfer.
  static constexpr std::array<char, 8> kMagic = {'\x89', 'C', 'A', 'T', 'M', '\r', '\n', '\x1a'};
  /// Incremented only for a change that an older release would misread instead of rejecting.
  static constexpr uint32_t kVersion = 2;

  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t index_size = 0;
  uint64_t file_size = 0;
  uint64_t index_checksum = 0;
};

/// Replaces `path` atomically. Equal artifacts give equal bytes.
void WriteArtifact(const Artifact& artifact, const std::filesystem::path& path);

/// Maps `path` and reads its index but not its weights, which are verified on first use.
/// Throws FileError or ModelError, naming the file.
Artifact ReadArtifact(const std::filesystem::path& path);

}  // namespace catamount
