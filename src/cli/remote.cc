#include "cli/remote.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/dtype.h"
#include "base/text.h"
#include "cli/input_files.h"
#include "server/json.h"
#include "server/net/client.h"

namespace catamount::cli {
namespace {

/// The server prints NaN and infinity as null.
void RestoreNan(nlohmann::json& value) {
  if (value.is_null()) value = NAN;
}

Result ParseResult(const std::string& input, nlohmann::json response) {
  Result result = {input};
  if (response.contains("predictions")) {
    std::vector<Prediction>& row = result.predictions.emplace().emplace_back();
    for (nlohmann::json& entry : response.at("predictions")) {
      RestoreNan(entry.at("probability"));
      row.push_back({entry.at("index"), entry.at("label"), entry.at("probability")});
    }
    return result;
  }
  const nlohmann::json& scale = response.at("scale");
  const nlohmann::json& offset = response.at("offset");
  result.placement = {scale.at(0), scale.at(1), offset.at(0), offset.at(1)};
  for (const auto& output : response.at("outputs").items()) {
    nlohmann::json& fields = output.value();
    std::ranges::for_each(fields.at("data"), RestoreNan);
    const auto dtype = ParseEnum<DType>(fields.at("dtype").get<std::string>(), "type");
    result.output_names.push_back(output.key());
    result.outputs.push_back(
        server::ParseTensor(fields.at("data"), dtype, fields.at("shape").get<Shape>()));
  }
  return result;
}

Result PostImage(server::Client& client, const std::string& url,
                 const std::filesystem::path& image) {
  try {
    const server::ClientResponse response = client.Post({std::string(ReadInputFile(image).text())});
    const int status = response.status;
    Check<InputError>(status != 400 && status != 413 && status != 415, "{}: {}", image.string(),
                      response.GetErrorMessage());
    Check<Error>(status == 200, "{}: {}", status == 0 ? url : image.string(),
                 response.GetErrorMessage());
    return ParseResult(image.string(), nlohmann::json::parse(response.body));
  } catch (const InputError& error) {
    return {.input = image.string(), .error = error.what()};
  } catch (const FileError& error) {
    return {.input = image.string(), .error = error.what()};
  } catch (const nlohmann::json::exception&) {
    Fail<Error>("the response from {} is not in the format of /predict", url);
  }
}

}  // namespace

std::string ParseToken(std::string_view text, std::string_view source) {
  const std::string_view token = Trim(StripByteOrderMark(text));
  const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
  Check<InputError>(!token.empty() && std::ranges::all_of(token, is_visible),
                    "{} must contain a token of visible ASCII characters", source);
  return std::string(token);
}

std::string GetEnvironmentToken() {
  const char* text = std::getenv("CATAMOUNT_TOKEN");
  return text == nullptr ? "" : ParseToken(text, "CATAMOUNT_TOKEN");
}

bool IsRemote(const ModelArgument& model) {
  const std::string text = ToLowerCase(model.path.string());
  return text.starts_with("http://") || text.starts_with("https://");
}

std::string GetRemoteUrl(const ModelArgument& model) {
  std::vector<std::string> options = model.source_only_flags;
  if (model.options.cores) options.emplace_back("--cores");
  Check<UsageError>(options.empty(), "{} cannot be used with a URL", fmt::join(options, ", "));
  const std::string_view url = model.path.native();
  const size_t query = std::min(url.find('?'), url.size());
  const std::string_view base = Trim(url.substr(0, query), "/");
  const bool has_path = std::ranges::count(base, '/') > 2;
  return fmt::format("{}{}{}", base, has_path ? "" : "/predict", url.substr(query));
}

void RunRemoteFiles(const ModelArgument& model, std::span<const std::filesystem::path> files,
                    int top, const std::function<void(const Result&)>& on_result) {
  const std::string url = GetRemoteUrl(model);
  const char separator = url.find('?') == std::string::npos ? '?' : '&';
  server::Client client(fmt::format("{}{}top={}", url, separator, top), GetEnvironmentToken());
  for (const std::filesystem::path& file : files) on_result(PostImage(client, url, file));
}

}  // namespace catamount::cli
