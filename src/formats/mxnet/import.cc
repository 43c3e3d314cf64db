// Locates the two files of a checkpoint: PREFIX-symbol.json and PREFIX-NNNN.params.
#include "formats/mxnet/import.h"

#include <system_error>

#include "base/check.h"
#include "base/file.h"
#include "base/option_names.h"
#include "base/text.h"
#include "formats/mxnet/network.h"
#include "formats/sidecar_file.h"

namespace catamount::mxnet {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSymbolSuffix = "-symbol.json";
constexpr std::string_view kParamsSuffix = ".params";

struct ParamsName {
  std::string prefix;
  std::optional<int> epoch;
};

ParamsName SplitParamsName(const fs::path& path) {
  const std::string stem = path.stem().string();
  const size_t dash = stem.rfind('-');
  constexpr size_t kEpochDigits = 4;
  if (dash == std::string::npos || stem.size() - dash <= kEpochDigits) return {stem};
  const std::optional<int> epoch = ParseNumber<int>(stem.substr(dash + 1));
  if (!epoch) return {stem};
  return {stem.substr(0, dash), epoch};
}

std::vector<fs::path> FindSymbolFiles(const fs::path& path, const std::string& prefix) {
  return ListSiblingFiles(path, [&](std::string_view name) {
    return name.starts_with(prefix) && ToLowerCase(name.substr(prefix.size())) == kSymbolSuffix;
  });
}

/// Returns nullopt only if there is no candidate, and the weights are not required.
std::optional<fs::path> FindParams(const fs::path& symbol, std::optional<int> epoch,
                                   bool is_required) {
  const std::string name = symbol.filename().string();
  const std::string prefix = HasSuffix(name, kSymbolSuffix)
                                 ? name.substr(0, name.size() - kSymbolSuffix.size())
                                 : symbol.stem().string();
  const std::vector<fs::path> candidates =
      ListSiblingFiles(symbol, [&](std::string_view file_name) {
        const ParamsName parts = SplitParamsName(file_name);
        return HasSuffix(file_name, kParamsSuffix) && parts.prefix == prefix &&
               (!epoch || parts.epoch == epoch);
      });
  if (candidates.empty() && !is_required && !epoch) return std::nullopt;
  const std::string epoch_text = epoch ? fmt::format("{:04}", *epoch) : "NNNN";
  return SelectSidecarFile(candidates,
                           {"weights", fmt::format("{}-{}{}", prefix, epoch_text, kParamsSuffix),
                            fmt::format("{} or {}", kWeightsOption, kEpochOption)});
}

}  // namespace

bool CanImport(const fs::path& path, std::string_view contents) {
  if (contents.empty()) {
    std::error_code error;
    return !fs::is_regular_file(path, error) && !FindSymbolFiles(path, path.filename()).empty();
  }
  const bool is_json = Trim(StripByteOrderMark(contents)).starts_with('{');
  return HasParamsMagic(contents) ||
         (is_json && contents.find("\"nodes\"") != std::string_view::npos);
}

ImportedModel Import(const fs::path& path, const ImportOptions& options) {
  Check<InputError>(!options.weights || !options.epoch, "specify either {} or {}, not both",
                    kWeightsOption, kEpochOption);
  const auto find_symbol = [&](const std::string& prefix) {
    return SelectSidecarFile(FindSymbolFiles(path, prefix),
                             {"graph", prefix + std::string(kSymbolSuffix),
                              fmt::format("the symbol file as the model, and {}", kWeightsOption)});
  };
  fs::path symbol_file = path;
  std::optional<fs::path> params_file = options.weights;
  if (std::error_code error; !fs::is_regular_file(path, error)) {
    symbol_file = find_symbol(path.filename());
  } else if (HasParamsMagic(MappedFile(path).text())) {
    Check<InputError>(
        !options.weights && !options.epoch,
        "this is a weights file; to use other weights, pass the symbol file as the model");
    symbol_file = find_symbol(SplitParamsName(path).prefix);
    params_file = path;
  }

  Symbol symbol = ParseSymbol(MappedFile(symbol_file).text());
  if (!params_file) params_file = FindParams(symbol_file, options.epoch, NeedsParams(symbol));
  return ImportSymbol(std::move(symbol), params_file ? ReadParams(*params_file) : Params(),
                      options);
}

}  // namespace catamount::mxnet
