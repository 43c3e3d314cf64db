// Import of a source model into a graph.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "catamount/image.h"
#include "catamount/operator.h"
#include "graph/graph.h"

namespace catamount {

struct ImportOptions {
  /// Shapes by input name. They bind dynamic dimensions, or override static ones.
  std::map<std::string, Shape> shapes;
  /// Tensors at which the graph is cut: each of `inputs` becomes a graph input, and `outputs`
  /// replace the model's own. Operators outside the cut need no support.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Operators operators;  ///< Custom operators, for nodes that the importer cannot lower.
  /// For formats with a separate weights file. By default it is found by name.
  std::optional<std::filesystem::path> weights;
  /// Chooses among the checkpoints of an MXNet model.
  std::optional<int> epoch;
  /// Overrides the mean image of a Caffe data layer, and so determines the image size.
  std::optional<std::filesystem::path> mean;
  /// Makes dimension 0 of every input one symbol, regardless of the file and `shapes`.
  bool forces_dynamic_batch = false;
};

struct ImportedModel {
  Graph graph;
  /// The preprocessing that the file specifies: either all options or none.
  PreprocessOptions preprocess;
  /// Whether an exporter traced the model at one batch size. It may then have folded that size into
  /// constants, and nothing in the graph shows what the source computes at another.
  bool has_traced_batch_size = false;
  /// The inputs' symbols that may be 0: no value in the graph was derived by assuming otherwise.
  std::vector<std::string> symbols_allowing_zero;
};

/// Imports the model at `path`: a file, whose format is detected from its contents, a directory, or
/// a checkpoint prefix. Each dynamic input dimension is a single symbol, and no node is unused.
/// Constants may keep files mapped.
///
/// Throws FileError if a file cannot be read, ModelError if the model is malformed or unsupported,
/// and InputError if `options` do not fit it.
ImportedModel Import(const std::filesystem::path& path, const ImportOptions& options = {});

}  // namespace catamount
