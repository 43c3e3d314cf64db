// Preprocessing and classification of images.
#include <algorithm>
#include <iterator>

#include "base/check.h"
#include "base/integer.h"
#include "runtime/model_impl.h"

namespace catamount {
namespace {

/// Bounds the memory and the number of plans that a long list of images needs.
constexpr int64_t kMaxImageBatchSize = 16;

/// Returns the number of images per run. With a dynamic height or width, each has its own size.
int64_t GetImageBatchSize(const Shape& input) {
  if (input.size() != 4 || std::count(input.begin() + 1, input.end(), ImageInput::kDynamic) > 0) {
    return 1;
  }
  return input[0] == ImageInput::kDynamic ? kMaxImageBatchSize : std::max<int64_t>(input[0], 1);
}

/// Preprocesses `images` on the model's threads into batches of at most `batch_size` rows.
std::vector<Tensor> PrepareBatches(const Model& model, std::span<const ImageSource> images,
                                   int64_t batch_size) {
  // This does not lock the thread pool, so the callers of an unpinned model decode concurrently.
  if (images.size() == 1) return {model.Preprocess(images[0]).tensor};

  const ImageInput& input = model.impl().image_input();
  std::vector<Tensor> batches(CeilDiv(std::ssize(images), batch_size));
  for (int64_t i = 0; batch_size > 1 && i < std::ssize(batches); ++i) {
    Shape shape = input.shape;
    shape[0] = std::min(batch_size, std::ssize(images) - i * batch_size);
    batches[i] = Tensor(input.dtype, shape);
  }
  model.ForEach(static_cast<int>(images.size()), [&](int i) {
    if (batch_size == 1) {
      batches[i] = model.Preprocess(images[i]).tensor;
    } else {
      PrepareImageInto(images[i], model.impl().GetPreprocessing(), batches[i / batch_size],
                       i % batch_size);
    }
  });
  return batches;
}

void CheckTop(int top) { Check<InputError>(top >= 1, "top must be at least 1, but is {}", top); }

}  // namespace

PreparedImage Model::Preprocess(const ImageSource& image, std::optional<int64_t> max_pixels) const {
  return PrepareImage(image, impl_->GetPreprocessing(), impl_->image_input(), max_pixels);
}

PreprocessCost EstimatePreprocessCost(const Model& model, std::span<const std::byte> image,
                                      std::optional<int64_t> max_pixels) {
  const ModelSignature& signature = model.impl();
  return EstimatePrepareCost(image, signature.GetPreprocessing(), signature.image_input(),
                             max_pixels);
}

void Model::CheckTakesPictures() const { impl_->GetPreprocessing(); }

bool Model::IsClassifier() const { return task() == Task::kClassify; }

std::vector<Prediction> Model::Classify(const ImageSource& image, int top) const {
  return std::move(Classify(std::span(&image, 1), top).front());
}

std::vector<std::vector<Prediction>> Model::Classify(std::span<const ImageSource> images,
                                                     int top) const {
  impl_->CheckClassifier();
  CheckTop(top);
  impl_->GetPreprocessing();
  const int64_t batch_size = GetImageBatchSize(impl_->image_input().shape);
  const size_t chunk_size = RoundUp(cores(), batch_size);  // Each thread gets an image to decode.
  std::vector<std::vector<Prediction>> rows;
  for (size_t begin = 0; begin < images.size(); begin += chunk_size) {
    const auto chunk = images.subspan(begin, std::min(chunk_size, images.size() - begin));
    const auto classify = [&] {
      for (const Tensor& batch : PrepareBatches(*this, chunk, batch_size)) {
        std::ranges::move(Rank(Run(batch)[0], top), std::back_inserter(rows));
      }
    };
    if (group().impl().is_pinned()) {
      impl_->membership().Call(classify);
    } else {
      classify();
    }
    Check<InputError>(rows.size() == begin + chunk.size(),
                      "the model gives {} rows of scores for {} images", rows.size() - begin,
                      chunk.size());
  }
  return rows;
}

std::vector<std::vector<Prediction>> Model::Rank(const Tensor& scores, int top) const {
  impl_->CheckClassifier();
  CheckTop(top);
  const int64_t class_count = *impl_->class_count();
  const Tensor floats = IsFloat(scores.dtype()) ? scores.ConvertedTo(DType::kFloat32) : scores;
  const std::span<const float> values = floats.values<float>();
  const bool is_one_row = scores.size() == class_count;
  if (!is_one_row && (scores.rank() == 0 || scores.size() != scores.shape()[0] * class_count)) {
    Fail<InputError>("expected rows of {} scores, but got the shape {}", class_count,
                     ToString(scores.shape()));
  }
  const Artifact& artifact = impl_->artifact();
  std::vector<std::vector<Prediction>> rows;
  for (int64_t begin = 0; begin < scores.size(); begin += class_count) {
    rows.push_back(
        GetTopK(values.subspan(begin, class_count), artifact.activation, artifact.labels, top));
  }
  return rows;
}

}  // namespace catamount
