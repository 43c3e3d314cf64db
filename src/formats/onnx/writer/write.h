// Export of a graph to a standard ONNX file.
//
//     Legalize      expands operators that ONNX lacks into simpler graph operators
//     ExportGraph   emits an ONNX node for each operator, in the layout of its operands
//     SaveModel     serializes the nodes and weights
#pragma once

#include <cstdint>
#include <filesystem>

#include "base/file.h"
#include "graph/graph.h"

namespace catamount::onnx {

/// A protobuf message is limited to 2 GiB. This leaves room for the nodes.
inline constexpr int64_t kMaxInlineBytes = 2'000'000'000;

/// Replaces `path` atomically. If the weights exceed `max_inline_bytes`, they go to a second file,
/// `path` + ".data". Throws FileError, or ModelError for a layer that ONNX cannot express.
/// Neither file may be one of `sources`.
void Write(const Graph& graph, const std::filesystem::path& path,
           int64_t max_inline_bytes = kMaxInlineBytes, const SourceFiles& sources = {});

}  // namespace catamount::onnx
