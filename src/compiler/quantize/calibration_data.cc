#include "compiler/quantize/calibration_data.h"

#include <algorithm>
#include <map>

#include "base/check.h"
#include "graph/interpreter.h"
#include "image/dataset.h"

namespace catamount::quantize {
namespace {

constexpr size_t kMaxKept = 100;
/// Large samples are kept up to this total size, but never fewer than kMinKept.
constexpr size_t kMaxKeptBytes = size_t{512} << 20;
constexpr size_t kMinKept = 8;
/// One sample in this many is held out.
constexpr size_t kHeldOutPeriod = 4;

/// Keeps the samples with the lowest checksums.
class Reservoir {
 public:
  explicit Reservoir(SampleSink on_discard) : on_discard_(std::move(on_discard)) {}

  void Add(const Sample& sample) {
    std::vector<uint64_t> checksums;
    size_t sample_bytes = 0;
    Sample copy;  // The original may be a view of a large batch, or be overwritten by the next.
    for (const Tensor& tensor : sample) {
      checksums.push_back(ComputeChecksum(tensor.bytes()));
      sample_bytes += tensor.bytes().size();
      copy.push_back(Tensor::Copy(tensor.dtype(), tensor.shape(), tensor.bytes()));
    }
    kept_.emplace(ComputeChecksum(std::as_bytes(std::span(checksums))), std::move(copy));
    const size_t max_count = kMaxKeptBytes / std::max<size_t>(sample_bytes, 1);
    capacity_ = std::clamp(max_count, kMinKept, capacity_);
    for (; kept_.size() > capacity_; ++samples_.discarded_count) {
      on_discard_(kept_.extract(std::prev(kept_.end())).mapped());
    }
  }

  Samples Split() && {
    Check<InputError>(!kept_.empty(), "the calibration data contain no samples");
    const size_t held_out = (kept_.size() + kHeldOutPeriod - 2) / kHeldOutPeriod;
    for (auto& [checksum, sample] : kept_) {
      auto& part = samples_.held_out.size() < held_out ? samples_.held_out : samples_.calibration;
      part.push_back(std::move(sample));
    }
    return std::move(samples_);
  }

 private:
  SampleSink on_discard_;
  size_t capacity_ = kMaxKept;
  std::multimap<uint64_t, Sample> kept_;
  Samples samples_;
};

/// Returns the length of the first axis, if all inputs share it and it can be the batch axis.
std::optional<int64_t> GetBatchSize(const Sample& batch, const Graph& graph) {
  for (size_t i = 0; i < batch.size(); ++i) {
    const Dims& dims = graph.inputs()[i]->types()[0].dims;
    if (dims.empty() || batch[i].rank() != std::ssize(dims) ||
        batch[i].shape()[0] != batch[0].shape()[0] ||
        dims[0] != graph.inputs()[0]->types()[0].dims[0]) {
      return std::nullopt;
    }
  }
  return batch.empty() ? std::nullopt : std::optional(batch[0].shape()[0]);
}

/// Returns a batch of `count` copies of `row`.
Tensor RepeatRow(const Tensor& row, int64_t count) {
  Dims dims = ToDims(row.shape());
  dims[0] = count;
  return Evaluate(op::Broadcast{dims}, {row})[0];
}

/// Adds the samples of `batch`. A single row is repeated to fill a static batch size.
void AddBatch(const Sample& batch, const Graph& graph, bool any_batch, Reservoir& reservoir) {
  const auto add = [&](const Sample& sample) {
    Bindings bindings;
    MatchInputs(graph, sample, bindings);
    reservoir.Add(sample);
  };
  const std::optional<int64_t> rows = GetBatchSize(batch, graph);
  if (!rows) return add(batch);

  const Dim& first = graph.inputs()[0]->types()[0].dims[0];
  const int64_t size = first.is_number() ? first.number() : 1;
  const int64_t step = any_batch || *rows == 1 ? 1 : size;
  if (step == 0 || *rows % step != 0) return add(batch);
  for (int64_t row = 0; row < *rows; row += step) {
    Sample sample;
    for (const Tensor& tensor : batch) {
      const Tensor slice = tensor.Rows(row, row + step);
      sample.push_back(step == size ? slice : RepeatRow(slice, size));
    }
    add(sample);
  }
}

}  // namespace

std::span<const Sample> GetFirstSamples(std::span<const Sample> samples) {
  constexpr size_t kMaxCount = 8;
  return samples.first(std::min(samples.size(), kMaxCount));
}

Samples ReadCalibrationData(const ModelSignature& signature, bool any_batch,
                            const CompileOptions& options, const SampleSink& on_discard) {
  Reservoir reservoir(on_discard);
  int64_t done = 0;
  const auto add = [&](const Sample& batch, int64_t total) {
    WithErrorContext("calibration",
                     [&] { AddBatch(batch, signature.graph(), any_batch, reservoir); });
    if (options.progress) options.progress("reading", ++done, total);
  };

  ImageFiles images;
  if (const auto* stream = std::get_if<InputStream>(&options.calibration)) {
    while (std::optional<NamedTensors> batch = (*stream)()) {
      if (batch->size() == 1 && batch->contains("")) {
        Check<InputError>(signature.inputs().size() == 1,
                          "the model has {} inputs; give the calibration data by name",
                          signature.inputs().size());
        batch = NamedTensors{{signature.inputs()[0].name, batch->at("")}};
      }
      add(WithErrorContext("calibration", [&] { return signature.OrderInputs(*batch); }), 0);
    }
  } else {
    images = ListImages(std::get<std::filesystem::path>(options.calibration));
    for (int64_t i = 0; i < images.size(); ++i) {
      images.VisitRange(i, 1, [&](std::span<const ImageSource> image) {
        const PreparedImage prepared =
            PrepareImage(image.front(), signature.GetPreprocessing(), signature.image_input());
        add({signature.ConvertInput(prepared.tensor, 0)}, images.size());
      });
    }
  }
  Samples samples = std::move(reservoir).Split();
  samples.skipped_count = images.skipped_count;
  AddNormalizedCopies(signature, samples);
  return samples;
}

}  // namespace catamount::quantize
