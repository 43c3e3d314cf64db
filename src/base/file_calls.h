// System calls that the file classes share.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/file.h"

namespace catamount {

/// Throws FileError with errno's message unless the call that just returned `succeeded`.
void CheckFileCall(bool succeeded, std::string_view action, const std::filesystem::path& path);

/// Returns the current version of an open file, or nothing if fstat fails.
std::optional<FileVersion> GetFileVersion(int descriptor);

/// Returns the file's ctime since the epoch, or 0 if fstat fails. Unlike the modification time, no
/// program can restore it, but a rename or a chmod changes it too.
std::chrono::nanoseconds GetChangeTime(int descriptor);

/// Reads from `offset` until `buffer` is full or the file ends. Returns the byte count, or -1.
int64_t ReadAtOffset(int descriptor, uint64_t offset, std::span<std::byte> buffer);

/// Returns the path under /proc that reopens the file, even if it has no name.
std::string GetDescriptorPath(int descriptor);

}  // namespace catamount
