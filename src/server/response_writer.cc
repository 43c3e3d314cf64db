#include "server/response_writer.h"

#include <fmt/compile.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "base/dtype.h"

namespace catamount::server {
namespace {

/// Returns an upper bound on the characters of one element and its comma.
size_t GetMaxElementChars(DType dtype) {
  if (SizeOf(dtype) == 1) return sizeof("false");
  return SizeOf(dtype) < 8 ? sizeof("-1000000000000000.0") : sizeof("-1.2345678901234567e-308");
}

/// Appends the same text as SerializeJson: the shortest round-trip number, or null if not finite.
template <class T>
void AppendElement(T value, std::string& text) {
  std::array<char, 32> buffer;
  const std::string_view printed(buffer.data(),
                                 fmt::format_to(buffer.data(), FMT_COMPILE("{}"), value));
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(value)) {
      text += "null";
      return;
    }
    text += printed;
    if (std::ranges::none_of(printed, [](char c) { return c == '.' || c == 'e'; })) text += ".0";
  } else {
    text += printed;
  }
}

void AppendElements(const Tensor& tensor, std::string& text) {
  VisitType(tensor.dtype(), [&]<class T> {
    for (const T value : tensor.values<T>()) {
      AppendElement(value, text);
      text += ',';
    }
  });
  if (tensor.size() > 0) text.pop_back();
}

}  // namespace

void ResponseWriter::AppendText(std::string_view text) {
  // A string that grows holds its old and its new buffer at once.
  text_memory_.Resize(text_memory_.size() + 2 * text.size());
  parts_.back().text += text;
}

void ResponseWriter::AppendOpenObject(const Json& object) {
  const std::string text = SerializeJson(object);
  AppendText(std::string_view(text).substr(0, text.size() - 1));
}

void ResponseWriter::AppendTensorJson(const Json& metadata, const Tensor& tensor) {
  AppendOpenObject(metadata);
  AppendText(R"(,"data":[)");
  parts_.back().tensor = tensor;
  parts_.emplace_back();
  AppendText("]}");
}

void ResponseWriter::AppendTensorBytes(const Tensor& tensor) {
  parts_.back().tensor = tensor;
  parts_.back().is_binary = true;
  parts_.emplace_back();
}

Response ResponseWriter::Build() const {
  size_t max_size = 0;
  for (const auto& [text, tensor, is_binary] : parts_) {
    const size_t element_size =
        is_binary ? SizeOf(tensor.dtype()) : GetMaxElementChars(tensor.dtype());
    max_size += text.size() + tensor.size() * element_size;
  }
  Response response = {.body_memory = std::make_shared<MemoryReservation>(max_size)};
  response.body.reserve(max_size);
  for (const auto& [text, tensor, is_binary] : parts_) {
    response.body += text;
    if (is_binary) {
      response.body.append(reinterpret_cast<const char*>(tensor.bytes().data()),
                           tensor.bytes().size());
    } else {
      AppendElements(WidenFloat16(tensor), response.body);
    }
  }
  // The rest of the string's capacity is never written, so it never becomes resident.
  response.body_memory->Resize(response.body.size());
  return response;
}

}  // namespace catamount::server
