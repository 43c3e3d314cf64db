#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/cgroup.h"
#include "base/check.h"
#include "base/file_calls.h"
#include "base/file_snapshot.h"
#include "base/memory.h"
#include "catamount/interrupt.h"

namespace catamount {
namespace {

namespace fs = std::filesystem;

/// Smaller files are always copied: sharing them saves less than a lease costs.
constexpr uint64_t kMinSnapshotBytes = uint64_t{1} << 20;
constexpr int kMaxReadAttempts = 3;

thread_local SourceFileRecorder* active_recorder = nullptr;

class FileChangedError : public FileError {
 public:
  using FileError::FileError;
};

void CheckNotModified(bool is_unchanged, const fs::path& path) {
  if (is_unchanged) return;
  Fail<FileChangedError>("cannot read {}: it was modified while it was being read", path.string());
}

/// Timestamps are coarse, and are set when a write starts. So an equal FileVersion does not prove
/// that the contents of a recently modified file are equal.
bool WasModifiedRecently(const InputFile& file) {
  constexpr std::chrono::seconds kTimestampResolution{2};
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return now - GetChangeTime(file.descriptor()) <= kTimestampResolution;
}

/// Reads the whole file into private memory. With `verify`, reads it again and compares.
std::shared_ptr<const void> ReadContents(const InputFile& file, bool verify) {
  constexpr size_t kReadChunkBytes = size_t{16} << 20;
  constexpr size_t kVerifyChunkBytes = size_t{256} << 10;
  const size_t size = file.size();
  const std::shared_ptr<std::byte> contents = AllocatePages(size);
  for (size_t offset = 0; offset < size; offset += kReadChunkBytes) {
    CheckInterrupt();
    file.Read(offset, {contents.get() + offset, std::min(kReadChunkBytes, size - offset)});
  }
  if (!verify) return contents;
  const std::shared_ptr<std::byte> chunk = Allocate(std::min(kVerifyChunkBytes, size));
  for (size_t offset = 0; offset < size; offset += kVerifyChunkBytes) {
    CheckInterrupt();
    const size_t count = std::min(kVerifyChunkBytes, size - offset);
    file.Read(offset, {chunk.get(), count});
    CheckNotModified(std::memcmp(chunk.get(), contents.get() + offset, count) == 0, file.path());
  }
  return contents;
}

std::shared_ptr<FileSnapshot> TakeSnapshot(const InputFile& file) {
  if (auto snapshot = FileSnapshot::FindOrMap(file)) return snapshot;
  const uint64_t limit = GetMemoryLimit();
  Check<FileError>(file.size() < limit,
                   "cannot read {}: it has to be copied because the kernel grants no read lease on "
                   "it, but its {} bytes exceed the memory limit of {} bytes",
                   file.path().string(), file.size(), limit);
  const bool is_recent = WasModifiedRecently(file);
  return FileSnapshot::FromCopy(file, ReadContents(file, is_recent), /*is_reusable=*/!is_recent);
}

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(fs::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  CheckFileCall(descriptor() >= 0, "read", path_);
  struct stat status{};
  CheckFileCall(fstat(descriptor(), &status) == 0, "read", path_);
  Check<FileError>(S_ISREG(status.st_mode), "cannot read {}: it is {}", path_.string(),
                   S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
  version_ = GetFileVersion(descriptor()).value_or(FileVersion());
  if (std::error_code ignored; active_recorder != nullptr) {
    active_recorder->paths_.push_back(fs::absolute(path_, ignored));
  }
}

void InputFile::Read(uint64_t offset, std::span<std::byte> buffer) const {
  const int64_t count = ReadAtOffset(descriptor(), offset, buffer);
  CheckFileCall(count >= 0, "read", path_);
  CheckNotModified(count == std::ssize(buffer), path_);
  CheckUnchanged();
}

std::string InputFile::ReadPrefix(size_t max_size) const {
  std::string prefix(std::min<uint64_t>(max_size, size()), '\0');
  Read(0, std::as_writable_bytes(std::span(prefix)));
  return prefix;
}

void InputFile::CheckUnchanged() const {
  CheckNotModified(GetFileVersion(descriptor()) == version_, path_);
}

MappedFile::MappedFile(const fs::path& path) {
  for (int attempt = 1; contents_ == nullptr; ++attempt) {
    const InputFile file(path);
    size_ = file.size();
    try {
      if (size_ < kMinSnapshotBytes) {
        contents_ = ReadContents(file, WasModifiedRecently(file));
      } else {
        const std::shared_ptr<FileSnapshot> snapshot = TakeSnapshot(file);
        contents_ = {snapshot, snapshot->data()};
        if (active_recorder != nullptr) active_recorder->snapshots_.push_back(snapshot);
      }
    } catch (const FileChangedError&) {
      if (attempt == kMaxReadAttempts) throw;
    }
  }
  Check<FileError>(!text().starts_with("version https://git-lfs"),
                   "{} is a Git LFS pointer, not the file itself; fetch it with 'git lfs pull'",
                   path.string());
}

MappedFile MappedFile::ReadStream(int descriptor, const std::string& name, size_t max_bytes) {
  constexpr int kInterruptIntervalMs = 100;
  std::string text;
  std::string chunk(size_t{64} << 10, '\0');
  for (ssize_t count = -1; count != 0;) {
    CheckInterrupt();
    // A named pipe reads as empty until a writer opens it, but poll waits for that writer.
    pollfd readable = {descriptor, POLLIN, 0};
    if (poll(&readable, 1, kInterruptIntervalMs) <= 0) continue;
    count = read(descriptor, chunk.data(), chunk.size());
    CheckFileCall(count >= 0 || errno == EAGAIN || errno == EINTR, "read", name);
    text.append(chunk, 0, std::max<ssize_t>(count, 0));
    Check<FileError>(text.size() <= max_bytes, "cannot read {}: it has more than {} bytes", name,
                     max_bytes);
  }
  const auto owner = std::make_shared<const std::string>(std::move(text));
  MappedFile file;
  file.contents_ = {owner, owner->data()};
  file.size_ = owner->size();
  return file;
}

MappedFile MappedFile::ReadFileOrPipe(const fs::path& path, size_t max_pipe_bytes) {
  if (std::error_code missing; !is_fifo(path, missing)) return MappedFile(path);
  const FileDescriptor pipe(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  CheckFileCall(pipe.get() >= 0, "read", path);
  return ReadStream(pipe.get(), path.string(), max_pipe_bytes);
}

void SourceFiles::CheckIntact() const {
  for (const std::weak_ptr<FileSnapshot>& reference : snapshots) {
    if (const auto snapshot = reference.lock()) snapshot->CheckIntact();
  }
}

SourceFileRecorder::SourceFileRecorder() : outer_(std::exchange(active_recorder, this)) {}

SourceFileRecorder::~SourceFileRecorder() { active_recorder = outer_; }

SourceFiles SourceFileRecorder::Finish() {
  active_recorder = outer_;
  const auto remove_duplicates = [](auto items) {
    std::ranges::sort(items);
    items.erase(std::ranges::unique(items).begin(), items.end());
    return items;
  };
  const auto snapshots = remove_duplicates(std::move(snapshots_));
  SourceFiles files = {remove_duplicates(std::move(paths_)), {snapshots.begin(), snapshots.end()}};
  files.CheckIntact();
  return files;
}

}  // namespace catamount
