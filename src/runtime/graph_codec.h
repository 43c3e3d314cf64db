// Graph serialization for an artifact's index. Attributes are stored by name through each
// operator's Fields(), so a new operator needs no change here.
#pragma once

#include <cstdint>
#include <functional>

#include "artifact_generated.h"
#include "base/blob.h"
#include "graph/graph.h"

namespace catamount {

/// Convert between a blob and its index in stored::Index::blobs.
using BlobToIndex = std::function<uint32_t(const Blob&)>;
using IndexToBlob = std::function<Blob(uint32_t)>;

flatbuffers::Offset<stored::Graph> EncodeGraph(const Graph& graph,
                                               const BlobToIndex& get_blob_index,
                                               flatbuffers::FlatBufferBuilder& builder);

/// `graph` must have passed the FlatBuffers verifier. A missing attribute takes its default. Throws
/// ModelError for an unknown operator or attribute, and for a malformed graph.
Graph DecodeGraph(const stored::Graph& graph, const IndexToBlob& get_blob);

}  // namespace catamount
