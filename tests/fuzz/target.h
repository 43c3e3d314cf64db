// The fuzz targets. docs/limits.md describes how to run them.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace catamount::fuzz {

/// Separates the parts of an input, such as a graph and its weights.
inline constexpr std::string_view kSeparator = "\n--part--\n";

/// Selects a part's structure-aware mutator, which is used in addition to libFuzzer's.
enum class PartFormat : uint8_t { kBytes, kText, kProtobuf, kArtifactIndex };

using Parts = std::vector<std::string>;

struct Target {
  std::string_view name;
  /// For each part. The last applies to any further parts.
  std::vector<PartFormat> formats;
  /// Receives at least one part per format. An Error is a rejection; any other exception is a bug.
  void (*consume)(const Parts&);
};

std::vector<Target> GetModelTargets();
std::vector<Target> GetDataTargets();
Target GetServerTarget();

/// Writes a file into this process's temporary directory, and returns its path.
std::filesystem::path WriteScratch(const std::filesystem::path& name, std::string_view contents);

/// Aborts, which libFuzzer reports as a crash, unless `condition` is true.
void Require(bool condition, std::string_view invariant);

/// Reports an outcome of this input as a libFuzzer feature. It is the only feedback in a build
/// without coverage instrumentation.
void ReportOutcome(std::string_view outcome);

/// Reads each of `bytes`, so that AddressSanitizer checks their addresses.
void ReadEachByte(std::span<const std::byte> bytes);

template <class T>
std::string ToBytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace catamount::fuzz
