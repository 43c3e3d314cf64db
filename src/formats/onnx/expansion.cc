#include "formats/onnx/expansion.h"

#include "base/check.h"
#include "base/limits.h"

namespace catamount::onnx {
namespace {

void CheckNodeCount(size_t count) {
  Check(count <= kMaxNodes, "functions and branches expand past the limit of {} nodes", kMaxNodes);
}

void CheckNesting(int depth) {
  Check(depth <= kMaxNestingDepth, "functions and branches nest past the limit of {}",
        kMaxNestingDepth);
}

}  // namespace

void ExpansionCounter::AddCopy(const Body& body, int depth, std::string_view prefix) {
  CheckNesting(depth);
  if (body.bytes == 0) return;  // A temporary body, whose address may be reused.
  CheckNodeCount(nodes_ + CountOperations(body, depth));
  AddNodes(body.operations.size());
  bytes_ += prefix.size() * body.operations.size();
  if (!copied_.insert(&body).second) bytes_ += body.bytes;
  Check(bytes_ <= kMaxExpandedBytes, "functions and branches expand past the limit of {} MiB",
        kMaxExpandedBytes >> 20);
}

void ExpansionCounter::AddNodes(size_t count) { CheckNodeCount(nodes_ += count); }

size_t ExpansionCounter::CountOperations(const Body& body, int depth) {
  CheckNesting(depth);
  if (const auto known = operation_counts_.find(&body); known != operation_counts_.end()) {
    return known->second;
  }
  size_t count = body.operations.size();
  for (const Operation& operation : body.operations) {
    const auto function = model_->functions.find(operation.op);
    if (function != model_->functions.end())
      count += CountOperations(function->second.body, depth + 1);
    CheckNodeCount(count);
  }
  return operation_counts_[&body] = count;
}

}  // namespace catamount::onnx
