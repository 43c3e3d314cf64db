#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/memory.h"
#include "catamount/tensor.h"
#include "server/http.h"

namespace catamount::server {

/// Builds a response body, charged to the active memory account. Tensors are serialized directly
/// into the body, since a JSON document would take 16 more bytes per element.
class ResponseWriter {
 public:
  void AppendText(std::string_view text);
  /// Appends `object`, which must not be empty, without its closing brace.
  void AppendOpenObject(const Json& object);
  /// Appends `metadata` with one more member, "data": the elements of `tensor` as a flat list.
  void AppendTensorJson(const Json& metadata, const Tensor& tensor);
  void AppendTensorBytes(const Tensor& tensor);

  /// Returns a response that keeps its body's memory charged.
  Response Build() const;

 private:
  /// Text, followed by a tensor.
  struct Part {
    std::string text;
    Tensor tensor;
    bool is_binary = false;
  };

  MemoryReservation text_memory_;
  std::vector<Part> parts_ = std::vector<Part>(1);
};

}  // namespace catamount::server
