#include "server/multipart.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "base/text.h"

namespace catamount::server {
namespace {

constexpr size_t kMaxBoundaryLength = 70;
constexpr size_t kMaxFieldHeaderBytes = 4096;
constexpr std::string_view kLineEnd = "\r\n";

/// Returns the prefix of `text` before `separator`, and removes both from `text`.
std::string_view ConsumeUntil(std::string_view& text, std::string_view separator) {
  const std::string_view prefix = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(prefix.size() + separator.size(), text.size()));
  return prefix;
}

/// Returns the parameter `name` of a header such as `form-data; name="image"`, or "" if absent.
std::string GetHeaderParameter(std::string_view header, std::string_view name) {
  ConsumeUntil(header, ";");
  while (!header.empty()) {
    const std::string key = ToLowerCase(Trim(ConsumeUntil(header, "="), " \t;"));
    std::string value;
    if (header.starts_with('"')) {
      size_t i = 1;
      for (; i < header.size() && header[i] != '"'; ++i) {
        if (header.substr(i, 2) == R"(\")") ++i;
        value += header[i];
      }
      header.remove_prefix(i);
      ConsumeUntil(header, ";");
    } else {
      value = Trim(ConsumeUntil(header, ";"));
    }
    if (key == name) return value;
  }
  return {};
}

/// `part` is the text between two boundaries.
MultipartField ParseField(std::string_view part) {
  const size_t headers_size = part.substr(0, kMaxFieldHeaderBytes).find("\r\n\r\n");
  Check<InputError>(headers_size != std::string_view::npos,
                    "a multipart field has no blank line within its first {} bytes",
                    kMaxFieldHeaderBytes);
  MultipartField field = {.content = part.substr(headers_size + 2 * kLineEnd.size())};
  for (std::string_view headers = part.substr(0, headers_size); !headers.empty();) {
    std::string_view line = ConsumeUntil(headers, kLineEnd);
    if (ToLowerCase(ConsumeUntil(line, ":")) != "content-disposition") continue;
    field.name = GetHeaderParameter(line, "name");
    field.file_name = GetHeaderParameter(line, "filename");
  }
  return field;
}

/// As ConsumeUntil, but throws InputError if `boundary` is absent.
std::string_view ConsumePart(std::string_view& body, std::string_view boundary) {
  // Unlike string_view::find, memmem takes linear time in the worst case.
  const void* found = memmem(body.data(), body.size(), boundary.data(), boundary.size());
  Check<InputError>(found != nullptr, "the multipart body is truncated or has the wrong boundary");
  const std::string_view part = body.substr(0, static_cast<const char*>(found) - body.data());
  body.remove_prefix(part.size() + boundary.size());
  return part;
}

}  // namespace

bool IsMultipart(std::string_view content_type) {
  return ToLowerCase(Trim(ConsumeUntil(content_type, ";"))) == "multipart/form-data";
}

std::vector<MultipartField> ParseMultipart(std::string_view content_type, std::string_view body) {
  const std::string name = GetHeaderParameter(content_type, "boundary");
  Check<InputError>(!name.empty() && name.size() <= kMaxBoundaryLength,
                    "a multipart Content-Type needs a boundary of 1 to {} characters",
                    kMaxBoundaryLength);
  Check<InputError>(!body.empty(), "the multipart body is empty");
  const std::string boundary = "\r\n--" + name;
  ConsumePart(body, std::string_view(boundary).substr(kLineEnd.size()));
  std::vector<MultipartField> fields;
  while (!body.starts_with("--")) {
    Check<InputError>(fields.size() < kMaxMultipartFields, "the body has more than {} fields",
                      kMaxMultipartFields);
    fields.push_back(ParseField(ConsumePart(body, boundary)));
  }
  return fields;
}

}  // namespace catamount::server
