// Decides whether an output may replace an existing file.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "catamount/error.h"

namespace catamount {

/// The first bytes of an artifact. The high bit and the line ending detect a transfer in text mode.
inline constexpr std::string_view kArtifactMagic = "\211CATM\r\n\x1a";

enum class OutputFormat {
  kArtifact,
  kOnnx,
  kOnnxData,  ///< The external data of the ONNX model whose path lacks the final extension.
  kNpz,
  kHtml,
};

/// An output path names a file that must not be replaced.
class OverwriteError : public FileError {
 public:
  using FileError::FileError;
};

/// Throws OverwriteError if `path` is one of `input_paths`, also through a symbolic or hard link,
/// or is a non-empty file whose contents are not of `format`. Throws FileError if `path` exists but
/// is not a readable regular file.
void CheckOutputPath(const std::filesystem::path& path, OutputFormat format,
                     std::span<const std::filesystem::path> input_paths = {});

}  // namespace catamount
