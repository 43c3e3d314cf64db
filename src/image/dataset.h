// Finding the images of a directory, a list or a RecordIO file, and their classes.
//
// IsImageFile decides which files are images. None is decoded here, so a corrupt one is a later
// decoding error rather than a skipped file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "catamount/image.h"
#include "image/record_file.h"

namespace catamount {

/// A non-empty set of images.
struct ImageFiles {
  /// One file per image, or the one RecordIO file that contains them all.
  std::vector<std::filesystem::path> paths;
  /// Files, list rows or records that are not images, and directories that were not searched.
  int64_t skipped_count = 0;
  /// How many of those are directories that only Subdirectories::kSearch includes.
  int64_t skipped_subdirectories = 0;
  std::shared_ptr<const RecordFile> record_file;
  std::vector<size_t> records;  ///< The indices of the records that are images.

  int64_t size() const { return record_file ? std::ssize(records) : std::ssize(paths); }
  /// Calls `use` with `count` images, starting at index `first`. For a RecordIO file, it adds the
  /// record indices to any error, since records have no names.
  void VisitRange(int64_t first, int64_t count,
                  const std::function<void(std::span<const ImageSource>)>& use) const;
};

enum class Subdirectories : uint8_t { kSearch, kIgnore };

/// Returns the images in a directory, sorted by path, or those of a RecordIO file or a text list,
/// in its order. Paths in a list are relative to its directory. Throws FileError, or InputError if
/// there are no images.
ImageFiles ListImages(const std::filesystem::path& source,
                      Subdirectories subdirectories = Subdirectories::kSearch);

struct LabelledImages {
  ImageFiles files;
  std::vector<int64_t> classes;   ///< Of each image.
  bool is_order_assumed = false;  ///< See DirectoryClasses.
};

/// Returns the images of a RecordIO file, of a list with classes, of a directory that contains such
/// a list as val_map.txt, or of a directory with one subdirectory per class. ClassNames matches the
/// classes to a model's `class_count` and `labels`, which may be empty. Throws FileError or
/// InputError.
LabelledImages ListLabelledImages(const std::filesystem::path& source,
                                  std::span<const std::string> labels, int64_t class_count);

}  // namespace catamount
