#include "image/dataset.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/check.h"
#include "base/file.h"
#include "base/option_names.h"
#include "base/text.h"
#include "image/class_names.h"
#include "image/codecs/codec.h"
#include "image/image_list.h"

namespace catamount {
namespace {

namespace fs = std::filesystem;

/// Ignores errors, which are reported when `path` is read as a file.
bool IsDirectory(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

std::vector<fs::path> ListSortedEntries(const fs::path& directory) {
  std::error_code error;
  std::vector<fs::path> entries;
  for (fs::directory_iterator entry(directory, error); !error && entry != end(entry);
       entry.increment(error)) {
    entries.push_back(*entry);
  }
  Check<FileError>(!error, "cannot read {}: {}", directory.string(), error.message());
  std::ranges::sort(entries);
  return entries;
}

/// Follows symbolic links, except those to `directory` or to one of its `ancestors`.
void SearchDirectory(const fs::path& directory, Subdirectories subdirectories, ImageFiles& files,
                     std::vector<fs::path> ancestors = {}) {
  ancestors.push_back(directory);
  for (const fs::path& entry : ListSortedEntries(directory)) {
    const auto is_entry = [&](const fs::path& ancestor) {
      std::error_code error;
      return fs::equivalent(ancestor, entry, error);
    };
    if (!IsDirectory(entry) && IsImageFile(entry)) {
      files.paths.push_back(entry);
    } else if (!IsDirectory(entry) || IsHidden(entry) || std::ranges::any_of(ancestors, is_entry)) {
      ++files.skipped_count;
    } else if (subdirectories == Subdirectories::kSearch) {
      SearchDirectory(entry, subdirectories, files, ancestors);
    } else {
      ++files.skipped_count;
      ++files.skipped_subdirectories;
    }
  }
}

void CheckHasImages(const ImageFiles& files, const fs::path& source) {
  if (!files.paths.empty()) return;
  const bool is_directory = IsDirectory(source);
  std::string others;
  if (files.skipped_subdirectories > 0) {
    others = fmt::format(" outside its subdirectories; {} includes those",
                         FrontEndText{"a recursive search", "--recursive", "a recursive search"});
  } else if (files.skipped_count > 0) {
    others = fmt::format(", only {} other {}{}", files.skipped_count,
                         is_directory ? "file" : "line", files.skipped_count > 1 ? "s" : "");
  }
  Fail<InputError>("the {} {} holds no {} images{}", is_directory ? "directory" : "list",
                   source.string(), kImageFormatNames, others);
}

LabelledImages ReadRecords(const fs::path& path, const ClassNames* names) {
  LabelledImages images{{.paths = {path}, .record_file = std::make_shared<RecordFile>(path)}};
  const auto& records = images.files.record_file->records();
  for (size_t i = 0; i < records.size(); ++i) {
    if (records[i].image_bytes == 0) {
      ++images.files.skipped_count;
      continue;
    }
    images.files.records.push_back(i);
    if (names == nullptr) continue;
    WithErrorContext(fmt::format("{}: record {}", path.string(), i), [&] {
      Check<InputError>(records[i].label_count == 1, "expected one class, but it has {} labels",
                        records[i].label_count);
      images.classes.push_back(names->GetIndex(fmt::format("{}", records[i].label)));
    });
  }
  Check<InputError>(images.files.size() > 0, "{}: it holds no images", path.string());
  return images;
}

/// Also reads the classes, unless `names` is null.
LabelledImages ReadList(const fs::path& path, const ClassNames* names) {
  if (RecordFile::IsRecordFile(path)) return ReadRecords(path, names);
  const MappedFile file(path);
  const ImageList list = WithErrorContext(
      path.string(), [&] { return ParseImageList(file.text(), path.parent_path()); });
  LabelledImages images{{.skipped_count = list.skipped_count}};
  for (const ImageList::Row& row : list.rows) images.files.paths.push_back(row.path);
  CheckHasImages(images.files, path);
  if (names != nullptr) {
    images.classes =
        WithErrorContext(path.string(), [&] { return ReadListedClasses(list, *names); });
  }
  return images;
}

LabelledImages ReadClassDirectories(const fs::path& directory, const ClassNames& names) {
  LabelledImages images;
  SearchDirectory(directory, Subdirectories::kIgnore, images.files);
  if (!images.files.paths.empty()) {
    Fail<InputError>(
        "{} has no class; list it in a val_map.txt, or put it in its class's subdirectory",
        images.files.paths.front().string());
  }
  images.files.skipped_count -= std::exchange(images.files.skipped_subdirectories, 0);
  std::vector<std::string> subdirectories;
  for (const fs::path& entry : ListSortedEntries(directory)) {
    if (IsDirectory(entry) && !IsHidden(entry)) subdirectories.push_back(entry.filename());
  }
  std::vector<size_t> ends;
  for (const std::string& name : subdirectories) {
    SearchDirectory(directory / name, Subdirectories::kSearch, images.files, {directory});
    ends.push_back(images.files.paths.size());
  }
  CheckHasImages(images.files, directory);
  const DirectoryClasses matched =
      WithErrorContext(directory.string(), [&] { return names.MatchDirectories(subdirectories); });
  for (size_t i = 0; i < ends.size(); ++i) images.classes.resize(ends[i], matched.classes[i]);
  images.is_order_assumed = matched.is_order_assumed;
  return images;
}

}  // namespace

void ImageFiles::VisitRange(int64_t first, int64_t count,
                            const std::function<void(std::span<const ImageSource>)>& use) const {
  if (!record_file) {
    return use(std::vector<ImageSource>(paths.begin() + first, paths.begin() + first + count));
  }
  const auto indices = std::span(records).subspan(first, count);
  std::vector<std::vector<std::byte>> encoded;
  for (const size_t index : indices) encoded.push_back(record_file->ReadImage(index));
  const std::vector<ImageSource> images(encoded.begin(), encoded.end());
  const std::string location =
      count == 1 ? fmt::format("record {}", indices.front())
                 : fmt::format("records {} to {}", indices.front(), indices.back());
  WithErrorContext(fmt::format("{}: {}", paths.front().string(), location), [&] { use(images); });
}

ImageFiles ListImages(const fs::path& source, Subdirectories subdirectories) {
  if (!IsDirectory(source)) {
    return IsImageFile(source) ? ImageFiles{{source}} : ReadList(source, nullptr).files;
  }
  ImageFiles files;
  SearchDirectory(source, subdirectories, files);
  CheckHasImages(files, source);
  return files;
}

LabelledImages ListLabelledImages(const fs::path& source, std::span<const std::string> labels,
                                  int64_t class_count) {
  const ClassNames names(labels, class_count);
  if (!IsDirectory(source)) {
    Check<InputError>(!IsImageFile(source), "{} is one image; give a directory or a list",
                      source.string());
    return ReadList(source, &names);
  }
  for (const fs::path& entry : ListSortedEntries(source)) {
    if (ToLowerCase(entry.filename().string()) == "val_map.txt") return ReadList(entry, &names);
  }
  return ReadClassDirectories(source, names);
}

}  // namespace catamount
