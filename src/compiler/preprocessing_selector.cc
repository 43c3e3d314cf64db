#include "compiler/preprocessing_selector.h"

#include <system_error>
#include <utility>

#include "base/check.h"
#include "formats/caffe/blobs.h"
#include "image/preprocessing.h"

namespace catamount {

PreprocessingSelector::PreprocessingSelector(PreprocessOptions given) : given_(std::move(given)) {
  PreprocessOptions options = given_;
  options.emplace("preset", "raw");  // The model may still specify the missing options.
  const std::string file = Preprocessing::FromOptions(options).mean_file;
  if (file.empty()) return;
  mean_file_ = file;
  mean_image_ = WithErrorContext("mean", [&] { return caffe::ReadMeanImage(file); });
}

void PreprocessingSelector::Store(const PreprocessOptions& implied, Artifact& artifact) const {
  PreprocessOptions options = given_;
  if (!given_.contains("preset") && !implied.empty()) {
    if (given_.contains("fit"))
      options.emplace("resize", "none");  // As for a preset's crop margin.
    options.insert(implied.begin(), implied.end());
  }
  if (options.empty()) return;
  const Preprocessing config = Preprocessing::FromOptions(options);
  artifact.preprocessing = config.ToOptions();
  artifact.mean_image = mean_image_;
  if (std::error_code missing;
      !mean_image_ && std::filesystem::is_regular_file(config.mean_file, missing)) {
    artifact.mean_image = caffe::ReadMeanImage(config.mean_file);
  }
}

}  // namespace catamount
