#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <system_error>

#include "base/check.h"
#include "base/file_calls.h"
#include "catamount/interrupt.h"

namespace catamount {
namespace {

namespace fs = std::filesystem;

fs::path MakeTemporaryPath(const fs::path& path) {
  return path.parent_path() / fmt::format(".catamount-{:08x}.tmp", std::random_device()());
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path, OutputFormat format,
                       std::span<const fs::path> input_paths)
    : path_(path) {
  CheckOutputPath(path, format, input_paths);
  std::error_code ignored;
  const fs::file_status old_status = fs::status(path, ignored);
  if (fs::exists(old_status)) path_ = fs::canonical(path);  // Follows symlinks.
  // An O_TMPFILE file disappears if the process is killed. NFS does not support O_TMPFILE.
  const fs::path directory = path_.parent_path() / ".";
  descriptor_ = open(directory.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    temporary_path_ = MakeTemporaryPath(path_);
    descriptor_ = open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  CheckFileCall(descriptor_ >= 0, "write", path_);
  if (fs::exists(old_status)) fchmod(descriptor_, static_cast<mode_t>(old_status.permissions()));
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void AtomicFile::Write(uint64_t offset, std::span<const std::byte> bytes) {
  constexpr size_t kMaxWriteBytes = size_t{16} << 20;
  while (!bytes.empty()) {
    CheckInterrupt();
    const ssize_t written =
        TEMP_FAILURE_RETRY(pwrite(descriptor_, bytes.data(), std::min(bytes.size(), kMaxWriteBytes),
                                  static_cast<off_t>(offset)));
    CheckFileCall(written >= 0, "write", path_);
    bytes = bytes.subspan(written);
    offset += written;
  }
}

void AtomicFile::Commit() {
  CheckFileCall(fsync(descriptor_) == 0, "write", path_);
  if (temporary_path_.empty()) {  // rename needs a path, so link the unnamed file first.
    const fs::path name = MakeTemporaryPath(path_);
    const std::string unnamed = GetDescriptorPath(descriptor_);
    CheckFileCall(linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0,
                  "write", path_);
    temporary_path_ = name;
  }
  CheckFileCall(rename(temporary_path_.c_str(), path_.c_str()) == 0, "write", path_);
  temporary_path_.clear();
}

}  // namespace catamount
