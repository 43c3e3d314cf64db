// Text files that list images: lines of "path class", or a CSV table.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "image/class_names.h"

namespace catamount {

struct ImageList {
  struct Row {
    int64_t line_number = 0;
    std::filesystem::path path;
    std::vector<std::string> cells;  ///< `column_count` of them, the path's included.
  };

  std::vector<Row> rows;
  std::vector<std::string> header;  ///< Empty, or `column_count` names.
  size_t column_count = 2;
  size_t path_column = 0;
  int64_t skipped_count = 0;  ///< Rows that name no image, apart from the header and comments.
};

/// Paths are relative to `directory`. Throws InputError, or FileError for a missing image.
ImageList ParseImageList(std::string_view text, const std::filesystem::path& directory);

/// Returns the class of each row of `list`. Throws InputError if a class is unknown, or if it is
/// ambiguous which column holds the classes or whether its numbers are indices.
std::vector<int64_t> ReadListedClasses(const ImageList& list, const ClassNames& names);

/// Whether `path` is not hidden, and has an image format's extension or else its signature. It
/// opens only a regular file with another extension.
bool IsImageFile(const std::filesystem::path& path);

/// macOS puts a "._cat.jpg" that is no image beside "cat.jpg", and in archives a "__MACOSX".
bool IsHidden(const std::filesystem::path& path);

}  // namespace catamount
