#include "runtime/micro_batches.h"

#include <algorithm>

#include "base/check.h"
#include "catamount/transfer.h"

namespace catamount {
namespace {

int64_t GetBatchSize(const Graph& graph) { return graph.inputs()[0]->types()[0].dims[0].number(); }

Tensor AllocateRows(const Tensor& prototype, int64_t row_count) {
  Shape shape = prototype.shape();
  shape[0] = row_count;
  return {prototype.dtype(), std::move(shape)};
}

Tensor PadRows(const Tensor& rows, int64_t size) {
  const int64_t count = rows.shape()[0];
  if (count == size) return rows;
  Tensor padded = AllocateRows(rows, size);
  if (count == 0) return Tensor::Zeros(padded.dtype(), padded.shape());
  CopyTensor(rows, padded.Rows(0, count));
  for (int64_t row = count; row < size; ++row) {
    CopyTensor(rows.Rows(count - 1, count), padded.Rows(row, row + 1));
  }
  return padded;
}

}  // namespace

std::optional<Dim> GetSharedBatchDim(const Graph& graph) {
  if (graph.inputs().empty()) return std::nullopt;
  const Dims& first = graph.inputs()[0]->types()[0].dims;
  if (first.empty()) return std::nullopt;
  const auto is_batched = [&](const Node* node) {
    const Value value = node->inputs().empty() ? node->result() : node->input(0);
    return value.rank() > 0 && value.dims()[0] == first[0];
  };
  if (!std::ranges::all_of(graph.inputs(), is_batched) ||
      !std::ranges::all_of(graph.outputs(), is_batched)) {
    return std::nullopt;
  }
  return first[0];
}

std::optional<int64_t> GetFixedBatchSize(const Graph& graph) {
  const std::optional<Dim> size = GetSharedBatchDim(graph);
  if (!size || !size->is_number() || *size == 0) return std::nullopt;
  return size->number();
}

bool NeedsMicroBatches(const Graph& graph, std::span<const Tensor> inputs) {
  if (inputs.empty() || inputs[0].rank() == 0) return false;
  const int64_t row_count = inputs[0].shape()[0];
  if (row_count == GetBatchSize(graph)) return false;
  return std::ranges::equal(inputs, graph.inputs(), [&](const Tensor& tensor, const Node* input) {
    const auto& [dtype, dims] = input->types()[0];
    const Shape& shape = tensor.shape();
    const auto matches = [](const Dim& dim, int64_t length) {
      return !dim.is_number() || dim == length;
    };
    return tensor.dtype() == dtype && shape.size() == dims.size() && shape[0] == row_count &&
           std::equal(dims.begin() + 1, dims.end(), shape.begin() + 1, matches);
  });
}

std::vector<Tensor> RunInMicroBatches(const Graph& graph, std::span<const Tensor> inputs,
                                      const RunFunction& run) {
  const int64_t size = GetBatchSize(graph);
  const int64_t row_count = inputs[0].shape()[0];
  std::vector<Tensor> outputs;
  // An empty batch still runs one micro-batch, to get the shapes of the outputs.
  for (int64_t begin = 0; begin < std::max<int64_t>(row_count, 1); begin += size) {
    const int64_t end = std::min(begin + size, row_count);
    std::vector<Tensor> micro_batch;
    for (const Tensor& input : inputs) micro_batch.push_back(PadRows(input.Rows(begin, end), size));
    const std::vector<Tensor> results = run(micro_batch);
    for (size_t i = 0; i < results.size(); ++i) {
      if (begin == 0) outputs.push_back(AllocateRows(results[i], row_count));
      WithErrorContext("the output shape differs between micro-batches", [&] {
        CopyTensor(results[i].Rows(0, end - begin), outputs[i].Rows(begin, end));
      });
    }
  }
  return outputs;
}

}  // namespace catamount
