// The interface that a device implements, and the lookup of back ends by target name.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/fusion.h"
#include "backends/plan.h"  // IWYU pragma: export
#include "backends/quantization_support.h"
#include "backends/weight_store.h"
#include "graph/graph.h"

namespace catamount {

class Backend {
 public:
  virtual ~Backend() = default;

  /// The kind of device, such as "cpu".
  virtual std::string_view device() const = 0;
  /// The specific target, such as "haswell"; never "cpu".
  virtual std::string_view target() const = 0;
  /// Whether this machine can run its plans. Any machine can create them.
  virtual bool IsAvailable() const = 0;

  /// Identifies the layout and version of the entries that its plans put in a WeightStore. Back
  /// ends can share entries exactly if their packings are equal.
  virtual std::string packing() const = 0;

  /// Returns why `node` cannot run at every value of its symbols, or "" if it can. It is not called
  /// for inputs, outputs and constants. Constants are copied into each segment that reads them.
  virtual std::string GetUnsupportedReason(const Node& node) const = 0;

  /// For a device with its own memory: the back end that runs its unsupported nodes, which has the
  /// same packing, and the time to copy `bytes` to the device and back.
  virtual const Backend* host() const { return nullptr; }
  virtual double EstimateTransferSeconds(int64_t /*bytes*/) const { return 0; }

  /// The defaults apply to every back end that has no measurements of its own.
  virtual QuantizationConstraints GetQuantizationConstraints() const { return {}; }
  /// Returns the cycles that `layer`, a Conv or a Dense, takes in int8 on an input of `input_shape`
  /// with operands in `range`. It returns 0 if the back end has no cost model for the layer.
  virtual double EstimateInt8Cycles(const Node& /*layer*/, const Shape& /*input_shape*/,
                                    OperandRange /*range*/) const {
    return 0;
  }

  /// Returns the fusion regions that MakePlan lowers. They point into the graph.
  virtual std::vector<FusionRegion> FindFusionRegions(const Graph&) const { return {}; }

  /// Plans `graph`, which has no symbols and only supported nodes, for `core_count` threads. It
  /// reads a constant's bytes only if `weights` lacks the packed entry; the entries that it adds do
  /// not depend on `core_count`.
  virtual std::unique_ptr<Plan> MakePlan(const Graph& graph, int core_count,
                                         WeightStore& weights) const = 0;
};

/// Returns the back end for `target`: "cpu" for the host CPU, a CPU's name, or a GPU's. It returns
/// null for "reference", which runs every node in the interpreter, and throws InputError for any
/// other name. A GPU does not run the layers whose names or kinds are in `on_cpu`.
std::shared_ptr<const Backend> FindBackend(std::string_view target,
                                           const std::vector<std::string>& on_cpu = {});

/// Returns the first of `targets` that is available. If none is, it returns the host CPU if any
/// target is a CPU, and otherwise the first target, whose runs then report the missing device.
std::shared_ptr<const Backend> ChooseBackend(const std::vector<std::string>& targets,
                                             const std::vector<std::string>& on_cpu);

}  // namespace catamount
