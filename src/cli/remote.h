// Subcommands with a server's URL as MODEL.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "cli/result.h"
#include "cli/subcommands.h"

namespace catamount::cli {

/// Returns the bearer token in `text`, without surrounding whitespace. Errors name `source`.
std::string ParseToken(std::string_view text, std::string_view source);
/// Returns the token in CATAMOUNT_TOKEN, or "" if it is unset.
std::string GetEnvironmentToken();

bool IsRemote(const ModelArgument& model);
/// Returns the URL to POST images to. Throws UsageError if `model` has local-only options.
std::string GetRemoteUrl(const ModelArgument& model);

/// As RunFiles, on the server at `model`'s URL. An unreadable or rejected image gives a result with
/// an error. Any other failure throws.
void RunRemoteFiles(const ModelArgument& model, std::span<const std::filesystem::path> files,
                    int top, const std::function<void(const Result&)>& on_result);

void BenchServer(const BenchSubcommand& args);

}  // namespace catamount::cli
