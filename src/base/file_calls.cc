#include "base/file_calls.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/check.h"

namespace catamount {

void CheckFileCall(bool succeeded, std::string_view action, const std::filesystem::path& path) {
  if (succeeded) return;
  const std::string reason = std::generic_category().message(errno);
  Fail<FileError>("cannot {} {}: {}", action, path.string(), reason);
}

std::optional<FileVersion> GetFileVersion(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return std::nullopt;
  // Unsigned arithmetic wraps for a timestamp past the year 2262.
  const uint64_t time_ns =
      static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec;
  return FileVersion{status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size),
                     static_cast<int64_t>(time_ns)};
}

std::chrono::nanoseconds GetChangeTime(int descriptor) {
  struct stat status{};
  fstat(descriptor, &status);
  return std::chrono::seconds(status.st_ctim.tv_sec) +
         std::chrono::nanoseconds(status.st_ctim.tv_nsec);
}

int64_t ReadAtOffset(int descriptor, uint64_t offset, std::span<std::byte> buffer) {
  size_t total = 0;
  while (total < buffer.size()) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(
        descriptor, &buffer[total], buffer.size() - total, static_cast<off_t>(offset + total)));
    if (count < 0) return -1;
    if (count == 0) break;
    total += count;
  }
  return static_cast<int64_t>(total);
}

std::string GetDescriptorPath(int descriptor) {
  return fmt::format("/proc/self/fd/{}", descriptor);
}

}  // namespace catamount
