// The four importers and the artifact: each input is compiled or loaded, described and run.
#include <algorithm>
#include <cstring>
#include <sstream>

#include "artifact_generated.h"
#include "backends/gpu/backend.h"
#include "base/integer.h"
#include "base/numeric.h"
#include "catamount/compile.h"
#include "graph/interpreter.h"
#include "mutate.h"
#include "runtime/model_impl.h"
#include "target.h"

namespace catamount::fuzz {
namespace {

const CoreGroup& GetSingleCoreGroup() {
  static const CoreGroup group = CoreGroup::Unpinned(1);
  return group;
}

/// Whether the tensors of `graph` are small, as far as their shapes are known before a run.
bool IsSmall(const Graph& graph, const Bindings& sizes) {
  double elements = 0;
  for (const Node& node : graph.nodes()) {
    for (const TensorType& type : node.types()) {
      double count = 1;
      for (const Dim& dim : Substitute(type.dims, sizes))
        count *= std::max(dim.GetLowerBound(), 1.0);
      elements += count;
    }
    for (const Graph* subgraph : GetSubgraphs(node.op())) {
      if (!IsSmall(*subgraph, sizes)) return false;
    }
  }
  return elements <= 1 << 16;
}

/// Runs `model` on the CPU back end and on the interpreter.
void DescribeAndRun(const Model& model) {
  model.Describe();
  const Graph& graph = model.impl().graph();
  for (const Node& node : graph.nodes()) {
    if (node.inputs().empty()) continue;
    ReportOutcome(fmt::format("{} {} {}", GetName(node.op()), GetName(node.input(0).node().op()),
                              node.input(0).rank()));
  }
  Bindings sizes;
  for (const Node* input : graph.inputs()) {
    for (const Dim& dim : input->types()[0].dims) {
      if (const auto symbol = dim.symbol()) sizes.try_emplace(*symbol, 2 + 3 * std::ssize(sizes));
    }
  }
  if (!IsSmall(graph, sizes)) return;
  std::vector<Tensor> inputs;
  for (const Node* input : graph.inputs()) {
    const auto& [dtype, dims] = input->types()[0];
    inputs.push_back(MakeRandomTensor(dtype, ToShape(Substitute(dims, sizes)), inputs.size()));
  }
  const std::vector<Tensor> outputs = model.impl().Run(inputs);
  Require(outputs.size() == model.outputs().size(), "a run gives each output");
  for (const Tensor& output : outputs) ReadEachByte(output.bytes());
  if (model.IsClassifier()) model.Rank(outputs[0]);
  Interpret(graph, inputs);
}

/// `options` has lines such as "shape NAME 1 3 8 8", "input NAME" and "output NAME".
void CompileAndRun(const std::filesystem::path& path, const std::string& options) {
  CompileOptions parsed = {.group = GetSingleCoreGroup()};
  std::istringstream lines(options);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string kind;
    std::string name;
    words >> kind >> name;
    if (kind == "input") parsed.inputs.push_back(name);
    if (kind == "output") parsed.outputs.push_back(name);
    for (int64_t length = 0; kind == "shape" && words >> length;) {
      parsed.shapes[name].push_back(length);
    }
  }
  DescribeAndRun(Compile(path, parsed));
}

void ConsumeOnnx(const Parts& parts) {
  WriteScratch("weights.bin", std::string(256, '\1'));
  CompileAndRun(WriteScratch("model.onnx", parts[1]), parts[0]);
}

void ConsumeCaffe(const Parts& parts) {
  const auto weights = WriteScratch("model.caffemodel", parts[2]);
  if (parts[2].empty()) remove(weights);
  CompileAndRun(WriteScratch("model.prototxt", parts[1]), parts[0]);
}

void ConsumeMxnet(const Parts& parts) {
  const auto weights = WriteScratch("model-0000.params", parts[2]);
  if (parts[2].empty()) remove(weights);
  CompileAndRun(WriteScratch("model-symbol.json", parts[1]), parts[0]);
}

/// The parts after the graph are the index of any variables, and their shards.
void ConsumeTensorflow(const Parts& parts) {
  constexpr size_t kFirstShard = 3;
  const size_t shards = parts.size() - kFirstShard;
  if (!parts[2].empty()) WriteScratch("variables/variables.index", parts[2]);
  for (size_t i = 0; i < shards; ++i) {
    WriteScratch(fmt::format("variables/variables.data-{:05}-of-{:05}", i, shards),
                 parts[kFirstShard + i]);
  }
  const auto path = WriteScratch("saved_model.pb", parts[1]);
  const std::shared_ptr<void> cleanup(nullptr,
                                      [&](void*) { remove_all(path.parent_path() / "variables"); });
  CompileAndRun(path, parts[0]);
}

/// Returns an artifact with this index and these weights, in which every checksum is valid.
std::string AssembleArtifact(std::string index, std::string_view weights) {
  if (IsArtifactIndex(index)) {
    const auto& blobs = *stored::GetIndex(index.data())->blobs();
    char* entry = &index[reinterpret_cast<const char*>(blobs.Data()) - index.data()];
    for (size_t left = blobs.size(); left > 0; --left, entry += sizeof(stored::Blob)) {
      stored::Blob blob;
      std::memcpy(&blob, entry, sizeof(blob));
      const auto bytes = weights.substr(std::min(blob.offset(), weights.size()), blob.size());
      blob = {blob.offset(), blob.size(), ComputeChecksum(std::as_bytes(std::span(bytes)))};
      std::memcpy(entry, &blob, sizeof(blob));
    }
  }
  constexpr int64_t kPage = 4096;
  const size_t head = RoundUp(int64_t{sizeof(ArtifactHeader)} + std::ssize(index), kPage);
  std::string file =
      ToBytes(ArtifactHeader{.index_size = static_cast<uint32_t>(index.size()),
                             .file_size = head + weights.size(),
                             .index_checksum = ComputeChecksum(std::as_bytes(std::span(index)))}) +
      index;
  file.resize(head);
  return file.append(weights);
}

/// The parts are the index and the weights, or else one is a whole file.
void ConsumeArtifact(const Parts& parts) {
  const bool is_whole = parts[0].starts_with(ToBytes(ArtifactHeader::kMagic));
  const auto path =
      WriteScratch("model.catm", is_whole ? parts[0] : AssembleArtifact(parts[0], parts[1]));
  // Fuzzing a GPU driver is out of scope.
  if (std::ranges::any_of(ReadArtifact(path).targets, gpu::IsTarget)) return;
  DescribeAndRun(Load(path, {.group = GetSingleCoreGroup()}));
}

}  // namespace

std::vector<Target> GetModelTargets() {
  using enum PartFormat;
  return {{"onnx", {kText, kProtobuf}, ConsumeOnnx},
          {"caffe", {kText, kText, kProtobuf}, ConsumeCaffe},
          {"mxnet", {kText, kText, kBytes}, ConsumeMxnet},
          {"tensorflow", {kText, kProtobuf, kBytes}, ConsumeTensorflow},
          {"artifact", {kArtifactIndex, kBytes}, ConsumeArtifact}};
}

}  // namespace catamount::fuzz
