#pragma once

#include <filesystem>
#include <memory>

#include "formats/import.h"
#include "formats/tensorflow/inlining.h"
#include "formats/tensorflow/variables.h"

namespace catamount::tensorflow {

struct Model {
  std::unique_ptr<const schema::MetaGraph> meta_graph;  ///< `flat_graph` refers to it.
  FlatGraph flat_graph;
  Variables variables;
};

/// `path` is a saved_model.pb. If it has no default signature, `options` must name the outputs.
Model ReadSavedModel(const std::filesystem::path& path, const ImportOptions& options);
/// A frozen graph declares no outputs, so they are the tensors that have no consumer.
Model ReadFrozenGraph(const std::filesystem::path& path);

}  // namespace catamount::tensorflow
