#pragma once

#include <functional>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "backends/buffer.h"
#include "backends/layers.h"
#include "backends/storage_assignment.h"

namespace catamount {

/// Whether ViewPlanner lowers the operator `O` itself.
template <class O>
constexpr bool kIsViewOp =
    kIsOneOf<O, op::Reshape, op::Transpose, op::Broadcast, op::Slice, op::Concat>;

/// The base class of each back end's planner. It maps values to views of typed buffers, and lowers
/// the operators that only rearrange elements.
///
/// A value that would be copied into a concatenation or a graph output has an output alias: the
/// view of that destination. Its producer writes there directly if it can, which saves the copy.
class ViewPlanner {
 public:
  virtual ~ViewPlanner() = default;

  /// `value` must be a constant, a graph input, or already lowered.
  View GetView(Value value);
  void SetView(Value value, View view) { views_[value] = std::move(view); }
  const Buffer& GetBuffer(BufferId id) const { return buffers_[id]; }

  /// Sets and returns the view that the producer of `value` must write: the output alias, unless
  /// `accepts_alias` rejects it, or else a contiguous temporary. Its storage type is the assigned
  /// one, or f32 for an alias.
  View AllocateOutput(Value value, const std::function<bool(const View&)>& accepts_alias = nullptr);
  View AllocateTemporary(const Shape& shape, StorageType storage = StorageType::kFloat32) {
    return AddBuffer(Buffer::Kind::kTemporary, 0, shape, storage);
  }

  /// Emits a copy, unless the views are empty or address the same elements.
  void Copy(const View& from, const View& to);
  /// Emits a copy of `view` into a contiguous temporary, and returns that.
  View MakeCopy(const View& view);
  View MakeContiguous(const View& view) { return view.IsContiguous() ? view : MakeCopy(view); }

  /// Lowers the fusion region that starts at `first` and computes `result`. It calls `emit_steps`
  /// unless `result` is empty or `first` is a view operator. Errors name the layer.
  void LowerRegion(const Node& first, Value result, const std::function<void()>& emit_steps);

 protected:
  /// Allocating a buffer of more than `max_element_count` elements throws ModelError.
  ViewPlanner(const Graph& graph, const StoragePolicy& policy,
              int64_t max_element_count = std::numeric_limits<int64_t>::max());

  /// Returns the view of a constant. It is called once for each.
  virtual View AddGraphConstant(Value value) = 0;
  /// The views have one shape, but may differ in strides and storage type.
  virtual void EmitCopy(const View& from, const View& to) = 0;

  /// Returns a contiguous view of a new buffer.
  View AddBuffer(Buffer::Kind kind, size_t index, const Shape& shape, StorageType storage);
  /// Returns a contiguous view of a new buffer with the shape and storage type of `value`.
  View AddBuffer(Value value, Buffer::Kind kind = Buffer::Kind::kTemporary, size_t index = 0);
  /// Has no effect if `value` has an alias already.
  void AddOutputAlias(Value value, const View& alias) { aliases_.try_emplace(value, alias); }
  /// Emits the remaining copies into the graph's outputs, and returns all buffers.
  std::vector<Buffer> FinishBuffers();

  /// The layer that is being lowered.
  const std::string& layer_name() const { return layer_name_; }
  const std::map<Value, View>& views() const { return views_; }

 private:
  StorageType GetAssignedStorage(Value value) const;
  void AssignConcatAliases(const Node& concat);
  /// Returns false if `node` is not a view operator.
  bool TryLowerView(const Node& node);

  const Graph& graph_;
  int64_t max_element_count_;
  std::map<Value, StorageType> storage_types_;
  std::vector<Buffer> buffers_;
  std::vector<View> outputs_;
  std::map<Value, View> views_;
  std::map<Value, View> aliases_;
  std::string layer_name_;
};

}  // namespace catamount
