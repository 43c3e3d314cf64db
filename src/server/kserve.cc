#include "server/kserve.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "base/check.h"
#include "base/dtype.h"
#include "base/enum.h"
#include "base/limits.h"
#include "base/text.h"
#include "server/pipelines.h"
#include "server/response_writer.h"

namespace catamount::server {
namespace {

static_assert(std::endian::native == std::endian::little, "binary tensors are little-endian");

using Value = nlohmann::json;

/// The protocol's names for DType's values.
enum class Datatype : uint8_t {};
constexpr auto GetEnumNames(Datatype) {
  return MakeNames("FP32", "FP64", "INT64", "INT32", "INT8", "UINT8", "BOOL", "FP16", "INT16",
                   "UINT16");
}
static_assert(GetEnumNames(Datatype()).size() == GetEnumNames(DType()).size());
std::string_view GetDatatypeName(DType dtype) { return GetName(static_cast<Datatype>(dtype)); }

/// A JSON type's predicate, and its name in error messages.
struct JsonType {
  bool (Value::*matches)() const noexcept;
  std::string_view name;
};
constexpr JsonType kString = {&Value::is_string, "a string"};
constexpr JsonType kArray = {&Value::is_array, "an array"};
constexpr JsonType kObject = {&Value::is_object, "an object"};
constexpr JsonType kBoolean = {&Value::is_boolean, "true or false"};
constexpr JsonType kUnsigned = {&Value::is_number_unsigned, "a non-negative integer"};

/// Returns null if `object` is not an object or lacks `key`. Throws InputError for another `type`.
const Value* FindField(const Value& object, std::string_view key, const JsonType& type) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return nullptr;
  Check<InputError>(((*found).*type.matches)(), "'{}' must be {}", key, type.name);
  return &*found;
}

const Value& GetField(const Value& object, std::string_view key, const JsonType& type) {
  const Value* value = FindField(object, key, type);
  Check<InputError>(value != nullptr, "'{}' is missing", key);
  return *value;
}

const Value* FindParameter(const Value& object, std::string_view key, const JsonType& type) {
  const Value* parameters = FindField(object, "parameters", kObject);
  if (parameters == nullptr) return nullptr;
  // Ignoring one of these would silently change the result.
  for (const char* extension : {"classification", "sequence_id", "shared_memory_region"}) {
    Check<InputError>(!parameters->contains(extension), "the parameter '{}' is not supported",
                      extension);
  }
  return FindField(*parameters, key, type);
}

bool GetBoolParameter(const Value& object, std::string_view key, bool default_value) {
  const Value* flag = FindParameter(object, key, kBoolean);
  return flag == nullptr ? default_value : flag->get<bool>();
}

Shape ReadShape(const Value& dimensions) {
  Check<InputError>(dimensions.size() <= kMaxRank, "the shape has more than {} dimensions",
                    kMaxRank);
  // The body's size does not bound the other dimensions of an empty tensor.
  constexpr int64_t kMaxEmptyExtent = int64_t{1} << 24;
  const bool is_empty =
      std::ranges::any_of(dimensions, [](const Value& length) { return length == 0; });
  const int64_t max_elements = is_empty ? kMaxEmptyExtent : kMaxElements;
  Shape shape;
  uint64_t remaining_factor = max_elements;
  for (const Value& length : dimensions) {
    Check<InputError>(length.is_number_unsigned(), "the shape must contain non-negative integers");
    remaining_factor /= std::max<uint64_t>(length.get<uint64_t>(), 1);
    Check<InputError>(remaining_factor > 0, "the shape has more than {} elements{}", max_elements,
                      is_empty ? " in its nonzero dimensions" : "");
    shape.push_back(length.get<int64_t>());
  }
  return shape;
}

/// Consumes binary tensor data from the front of `binary`.
Tensor ReadTensor(const Value& input, std::span<const std::byte>& binary) {
  const auto dtype = static_cast<DType>(
      ParseEnum<Datatype>(GetField(input, "datatype", kString).get<std::string>(), "datatype"));
  const Shape shape = ReadShape(GetField(input, "shape", kArray));
  const Value* size = FindParameter(input, "binary_data_size", kUnsigned);
  if (size == nullptr) return ParseTensor(GetField(input, "data", kArray), dtype, shape);

  const auto bytes = size->get<size_t>();
  Check<InputError>(bytes <= binary.size(),
                    "binary_data_size is {}, but only {} bytes are left after the JSON", bytes,
                    binary.size());
  Tensor tensor = Tensor::Copy(dtype, shape, binary.first(bytes));
  binary = binary.subspan(bytes);
  const auto is_bool = [](std::byte byte) { return byte <= std::byte{1}; };
  Check<InputError>(dtype != DType::kBool || std::ranges::all_of(tensor.bytes(), is_bool),
                    "each byte of a BOOL tensor must be 0 or 1");
  return tensor;
}

class KServePipeline : public HttpPipeline {
 public:
  explicit KServePipeline(const Request& request) : json_(request.body) {
    const std::string_view header = request.GetHeader("inference-header-content-length");
    if (header.empty()) return;
    const std::optional<size_t> length = ParseNumber<size_t>(header, 0, json_.size());
    Check<InputError>(length.has_value(),
                      "Inference-Header-Content-Length is '{}', but the body has {} bytes", header,
                      json_.size());
    binary_ = std::as_bytes(std::span(json_.substr(*length)));
    json_ = json_.substr(0, *length);
  }

  NamedTensors Preprocess(const Model& model, int /*item_index*/) override {
    const MemoryReservation parsed_memory(EstimateParsedBytes(json_));
    const Value request = ParseJsonObject(json_);
    if (const Value* id = FindField(request, "id", kString)) id_ = id->get<std::string>();
    ParseRequestedOutputs(model, request);
    NamedTensors inputs;
    std::span<const std::byte> binary = binary_;
    for (const Value& input : GetField(request, "inputs", kArray)) {
      const auto name = GetField(input, "name", kString).get<std::string>();
      Check<InputError>(!inputs.contains(name), "input '{}' is given twice", name);
      inputs[name] = WithErrorContext(fmt::format("input '{}'", name),
                                      [&] { return ReadTensor(input, binary); });
    }
    Check<InputError>(binary.empty(), "{} bytes after the JSON belong to no input", binary.size());
    return inputs;
  }

  void Postprocess(const Model& model, std::span<const scheduler::Outputs> item_outputs) override {
    const scheduler::Outputs& outputs = item_outputs.front();
    Json header = {{"model_name", model.name()}, {"model_version", kModelVersion}};
    if (id_) header["id"] = *id_;
    ResponseWriter writer;
    writer.AppendOpenObject(header);
    writer.AppendText(R"(,"outputs":[)");
    std::string_view separator;
    size_t binary_size = 0;
    for (const auto& [index, is_binary] : requested_outputs_) {
      const Tensor& tensor = outputs[index];
      Json output = {{"name", model.outputs()[index].name},
                     {"datatype", GetDatatypeName(tensor.dtype())},
                     {"shape", tensor.shape()}};
      writer.AppendText(std::exchange(separator, ","));
      if (is_binary) {
        output["parameters"]["binary_data_size"] = tensor.bytes().size();
        binary_size += tensor.bytes().size();
        writer.AppendText(SerializeJson(output));
      } else {
        writer.AppendTensorJson(output, tensor);
      }
    }
    writer.AppendText("]}\n");
    for (const auto& [index, is_binary] : requested_outputs_) {
      if (is_binary) writer.AppendTensorBytes(outputs[index]);
    }
    response = writer.Build();
    if (std::ranges::any_of(requested_outputs_, &RequestedOutput::is_binary)) {
      response.content_type = "application/octet-stream";
      const size_t json_size = response.body.size() - binary_size;
      response.headers = {{"Inference-Header-Content-Length", std::to_string(json_size)}};
    }
  }

 private:
  struct RequestedOutput {
    size_t index;
    bool is_binary;
  };

  void ParseRequestedOutputs(const Model& model, const Value& request) {
    requested_outputs_.clear();
    const std::vector<TensorInfo>& model_outputs = model.outputs();
    const bool all_binary = GetBoolParameter(request, "binary_data_output", false);
    const Value* listed = FindField(request, "outputs", kArray);
    if (listed == nullptr || listed->empty()) {
      for (size_t i = 0; i < model_outputs.size(); ++i)
        requested_outputs_.push_back({i, all_binary});
      return;
    }
    for (const Value& output : *listed) {
      const auto name = GetField(output, "name", kString).get<std::string>();
      const size_t index =
          std::ranges::find(model_outputs, name, &TensorInfo::name) - model_outputs.begin();
      Check<InputError>(index < model_outputs.size(), "the model has no output '{}'", name);
      Check<InputError>(std::ranges::count(requested_outputs_, index, &RequestedOutput::index) == 0,
                        "output '{}' is requested twice", name);
      requested_outputs_.push_back({index, GetBoolParameter(output, "binary_data", all_binary)});
    }
  }

  std::string_view json_;
  std::span<const std::byte> binary_;
  std::optional<std::string> id_;
  std::vector<RequestedOutput> requested_outputs_;
};

Json MakeTensorMetadata(const std::vector<TensorInfo>& tensors, bool any_batch) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    Shape shape;
    for (const Extent& extent : tensor.shape) {
      const int64_t* length = std::get_if<int64_t>(&extent);
      shape.push_back(length == nullptr || (any_batch && shape.empty()) ? -1 : *length);
    }
    list.push_back(
        {{"name", tensor.name}, {"datatype", GetDatatypeName(tensor.dtype)}, {"shape", shape}});
  }
  return list;
}

}  // namespace

Json MakeServerMetadata() {
  return {{"name", "catamount"},
          {"version", CATAMOUNT_VERSION},
          {"extensions", Json::array({"binary_tensor_data", "model_repository"})}};
}

Json MakeModelMetadata(const scheduler::ModelInfo& info) {
  return {{"name", info.name},
          {"versions", Json::array({kModelVersion})},
          {"platform", "catamount"},
          {"inputs", MakeTensorMetadata(info.inputs, info.accepts_any_batch)},
          {"outputs", MakeTensorMetadata(info.outputs, info.accepts_any_batch)}};
}

std::shared_ptr<HttpPipeline> MakeKServePipeline(const Request& request) {
  return std::make_shared<KServePipeline>(request);
}

}  // namespace catamount::server
