// A parser for multipart/form-data bodies (RFC 7578).
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace catamount::server {

struct MultipartField {
  std::string name;
  std::string file_name;     ///< Empty if absent.
  std::string_view content;  ///< A view into the body.
};

inline constexpr int kMaxMultipartFields = 256;

bool IsMultipart(std::string_view content_type);

/// Splits `body` in linear time, without copying field contents. Throws InputError.
std::vector<MultipartField> ParseMultipart(std::string_view content_type, std::string_view body);

}  // namespace catamount::server
