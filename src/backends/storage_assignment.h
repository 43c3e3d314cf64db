#pragma once

#include <functional>
#include <map>

#include "backends/storage_type.h"
#include "graph/graph.h"

namespace catamount {

/// A back end's constraints. It returns the 16-bit storage type that the producer of a value can
/// store and all of its consumers can load, or else kFloat32. A null policy allows no 16-bit type.
using StoragePolicy = std::function<StorageType(Value)>;

/// Returns the float32 values that are stored in 16 bits. Such a value reaches the graph's outputs
/// only through half layers, and either derives from a half layer or is read only by half layers.
std::map<Value, StorageType> AssignStorageTypes(const Graph& graph, const StoragePolicy& policy);

}  // namespace catamount
