#pragma once

#include <string>
#include <string_view>

namespace catamount {

/// Rewrites a Python dict, list or tuple of strings and integers as JSON, with the same line
/// breaks. It does not validate `text`, which leaves the errors to the JSON parser.
std::string ConvertPythonLiteralToJson(std::string_view text);

}  // namespace catamount
