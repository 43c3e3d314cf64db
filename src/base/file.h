// Reading files that another process may modify at any time. A reader gets the contents that the
// file had when it was opened, or a FileError.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_descriptor.h"

namespace catamount {

class FileSnapshot;

/// Identifies a file and one state of its contents.
struct FileVersion {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modification_time_ns = 0;

  bool operator==(const FileVersion&) const = default;
};

/// An open regular file, for reading parts of it. It is thread-safe, and throws FileError.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_.get(); }
  /// The version and the size at the time of opening.
  const FileVersion& version() const { return version_; }
  uint64_t size() const { return version_.size; }

  /// Fills `buffer` from `offset`. The range must lie within size(). Throws if the file has been
  /// modified since it was opened.
  void Read(uint64_t offset, std::span<std::byte> buffer) const;
  /// Returns the first `max_size` bytes, or all of a shorter file.
  std::string ReadPrefix(size_t max_size) const;
  /// Throws if the file has been modified since it was opened. Call it after reading descriptor().
  void CheckUnchanged() const;

 private:
  std::filesystem::path path_;
  FileDescriptor descriptor_;
  FileVersion version_;
};

/// The contents of a whole regular file, which later writes to the file do not affect. Copies share
/// them. A large file is mapped where FileSnapshot can do so safely; any other is read into memory.
class MappedFile {
 public:
  /// Throws FileError if the file cannot be read, or is a Git LFS pointer in place of its contents.
  explicit MappedFile(const std::filesystem::path& path);

  /// Reads `descriptor`, which may be a pipe or a socket, to its end. Errors call it `name`. Throws
  /// FileError, also for more than `max_bytes`.
  static MappedFile ReadStream(int descriptor, const std::string& name, size_t max_bytes);
  /// As the constructor, but also accepts a pipe, of at most `max_pipe_bytes`, and waits for it.
  static MappedFile ReadFileOrPipe(const std::filesystem::path& path, size_t max_pipe_bytes);

  std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(contents_.get()), size_};
  }
  std::string_view text() const { return {static_cast<const char*>(contents_.get()), size_}; }
  /// Keeps bytes() valid after this object is gone.
  const std::shared_ptr<const void>& owner() const { return contents_; }

 private:
  MappedFile() = default;

  std::shared_ptr<const void> contents_;
  size_t size_ = 0;
};

/// The files that a model was compiled or loaded from.
struct SourceFiles {
  /// Throws FileError if a file was modified before its mapping could be replaced by a copy. That
  /// happens only if the process was suspended past the kernel's lease timeout, or out of memory.
  void CheckIntact() const;

  std::vector<std::filesystem::path> paths;  ///< Absolute.
  std::vector<std::weak_ptr<FileSnapshot>> snapshots;
};

/// Records every file that this thread opens as an InputFile or a MappedFile, until Finish.
class SourceFileRecorder {
 public:
  SourceFileRecorder();
  SourceFileRecorder(const SourceFileRecorder&) = delete;
  SourceFileRecorder& operator=(const SourceFileRecorder&) = delete;
  ~SourceFileRecorder();

  /// Stops recording. Throws as SourceFiles::CheckIntact does.
  SourceFiles Finish();

 private:
  friend class InputFile;
  friend class MappedFile;

  SourceFileRecorder* outer_;
  std::vector<std::filesystem::path> paths_;
  std::vector<std::shared_ptr<FileSnapshot>> snapshots_;
};

}  // namespace catamount
