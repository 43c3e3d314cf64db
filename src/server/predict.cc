// The /predict protocol.
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>
#include <span>

#include "base/check.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "server/multipart.h"
#include "server/pipelines.h"
#include "server/response_writer.h"

namespace catamount::server {
namespace {

using ItemOutputs = std::span<const scheduler::Outputs>;

constexpr int kDefaultTop = 5;
constexpr int kMaxTop = 100'000;

std::vector<MultipartField> ExtractImages(const Request& request) {
  const std::string_view type = request.GetHeader("content-type");
  if (!IsMultipart(type)) {
    Check<InputError>(!request.body.empty(),
                      "there is no image; send one as the body or as the multipart field 'image'");
    return {{.content = request.body}};
  }
  std::vector<MultipartField> images;
  std::set<std::string> other_names;
  for (MultipartField& field : ParseMultipart(type, request.body)) {
    if (field.name == "image") {
      images.push_back(std::move(field));
    } else {
      other_names.insert(fmt::format("'{}'", field.name));
    }
  }
  Check<InputError>(!images.empty(), "the multipart body has no field 'image'{}{}",
                    other_names.empty() ? "" : ", only ", fmt::join(other_names, ", "));
  return images;
}

/// Preprocesses `image` after reserving the memory that is estimated from its header.
PreparedImage PreprocessWithinBudget(const Model& model, std::span<const std::byte> image,
                                     int64_t max_pixels) {
  struct ChargedTensor {
    MemoryReservation memory;
    Tensor tensor;
  };
  const PreprocessCost cost = EstimatePreprocessCost(model, image, max_pixels);
  const DType dtype = WidenFloat16(model.inputs().front().dtype);
  const auto charged = std::make_shared<ChargedTensor>();
  charged->memory.Resize(cost.scratch_bytes + CountElements(cost.shape) * SizeOf(dtype));
  const MemoryAccountScope already_charged(nullptr);
  PreparedImage prepared = model.Preprocess(image, max_pixels);
  charged->tensor = prepared.tensor;
  const std::span<const std::byte> bytes = charged->tensor.bytes();
  charged->memory.Resize(bytes.size());
  prepared.tensor =
      Tensor::Borrow(charged->tensor.dtype(), charged->tensor.shape(), bytes.data(), charged);
  return prepared;
}

class PredictPipeline : public HttpPipeline {
 public:
  PredictPipeline(const Request& request, int64_t max_pixels)
      : top_(ParseQueryNumber(request, "top", 1, kMaxTop).value_or(kDefaultTop)),
        max_pixels_(max_pixels),
        images_(ExtractImages(request)),
        transforms_(images_.size()) {}

  int item_count() const override { return static_cast<int>(images_.size()); }

  NamedTensors Preprocess(const Model& model, int index) override {
    const PreparedImage image = WithImageContext(index, [&] {
      const auto bytes = std::as_bytes(std::span(images_[index].content));
      return PreprocessWithinBudget(model, bytes, max_pixels_);
    });
    transforms_[index] = image.placement;
    return {{model.inputs().front().name, image.tensor}};
  }

  void Postprocess(const Model& model, ItemOutputs item_outputs) override {
    ResponseWriter writer;
    writer.AppendOpenObject({{"success", true}});
    if (model.IsClassifier()) {
      AppendPredictions(model, item_outputs, writer);
    } else {
      AppendOutputs(model, item_outputs, writer);
    }
    writer.AppendText("}\n");
    response = writer.Build();
  }

 private:
  /// Calls `body`. If the request has several images, its errors identify image `index`.
  template <class Body>
  std::invoke_result_t<Body> WithImageContext(int index, const Body& body) const {
    if (item_count() == 1) return body();
    const std::string& file = images_[index].file_name;
    return WithErrorContext(
        fmt::format("image {}{}", index + 1, file.empty() ? "" : " (" + file + ")"), body);
  }

  /// Appends the member `key`, whose value is a list with an entry for each image if there are
  /// several. `append_value` takes an image's index.
  template <class AppendValue>
  void AppendMember(ResponseWriter& writer, std::string_view key,
                    const AppendValue& append_value) const {
    writer.AppendText(fmt::format(",\"{}\":{}", key, item_count() > 1 ? "[" : ""));
    for (int index = 0; index < item_count(); ++index) {
      if (index > 0) writer.AppendText(",");
      append_value(index);
    }
    if (item_count() > 1) writer.AppendText("]");
  }

  void AppendPredictions(const Model& model, ItemOutputs item_outputs,
                         ResponseWriter& writer) const {
    MemoryReservation text_memory;
    std::string text;  // The ml-suite text format, already escaped for JSON.
    AppendMember(writer, "predictions", [&](int index) {
      const auto rows =
          WithImageContext(index, [&] { return model.Rank(item_outputs[index].front(), top_); });
      writer.AppendText(SerializeJson(PredictionsToJson(rows.at(0))));
      std::string block = fmt::format("---------- Prediction {}/{} for raw_input ----------\n",
                                      index + 1, item_count());
      for (const Prediction& prediction : rows[0]) {
        block += fmt::format("{:.4f} \"{}\"\n", prediction.probability,
                             EscapeControlCharacters(prediction.label));
      }
      const std::string quoted = SerializeJson(block);
      text_memory.Resize(2 * (text.size() + quoted.size()));
      text.append(quoted, 1, quoted.size() - 2);
    });
    writer.AppendText(R"(,"response":")");
    writer.AppendText(text);
    writer.AppendText("\"");
  }

  void AppendOutputs(const Model& model, ItemOutputs item_outputs, ResponseWriter& writer) const {
    AppendMember(writer, "scale", [&](int i) {
      writer.AppendText(SerializeJson({transforms_[i].scale_x, transforms_[i].scale_y}));
    });
    AppendMember(writer, "offset", [&](int i) {
      writer.AppendText(SerializeJson({transforms_[i].offset_x, transforms_[i].offset_y}));
    });
    AppendMember(writer, "outputs", [&](int index) {
      const scheduler::Outputs& outputs = item_outputs[index];
      for (size_t i = 0; i < outputs.size(); ++i) {
        writer.AppendText(
            fmt::format("{}{}:", i == 0 ? '{' : ',', SerializeJson(model.outputs()[i].name)));
        writer.AppendTensorJson(TensorTypeToJson(outputs[i]), outputs[i]);
      }
      writer.AppendText("}");
    });
  }

  int top_;
  int64_t max_pixels_;
  std::vector<MultipartField> images_;
  std::vector<Placement> transforms_;
};

}  // namespace

std::shared_ptr<HttpPipeline> MakePredictPipeline(const Request& request, int64_t max_pixels) {
  return std::make_shared<PredictPipeline>(request, max_pixels);
}

}  // namespace catamount::server
