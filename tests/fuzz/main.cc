// libFuzzer's entry points. CATAMOUNT_FUZZ_TARGET chooses the target.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <fstream>

#include "catamount/error.h"
#include "catamount/interrupt.h"
#include "mutate.h"
#include "support/files.h"
#include "target.h"

namespace catamount::fuzz {
namespace {

const Target& GetSelectedTarget() {
  static const Target selected = [] {
    std::vector<Target> targets = GetModelTargets();
    std::ranges::copy(GetDataTargets(), std::back_inserter(targets));
    targets.push_back(GetServerTarget());
    const char* name = std::getenv("CATAMOUNT_FUZZ_TARGET");  // NOLINT(concurrency-mt-unsafe)
    const auto found = std::ranges::find(targets, name == nullptr ? "" : name, &Target::name);
    Require(found != targets.end(), "CATAMOUNT_FUZZ_TARGET names a target");
    return *found;
  }();
  return selected;
}

Parts SplitParts(const uint8_t* data, size_t size) {
  std::string_view input(reinterpret_cast<const char*>(data), size);
  Parts parts;
  for (size_t end = 0; (end = input.find(kSeparator)) != std::string_view::npos;) {
    parts.emplace_back(input.substr(0, end));
    input.remove_prefix(end + kSeparator.size());
  }
  parts.emplace_back(input);
  parts.resize(std::max(parts.size(), GetSelectedTarget().formats.size()));
  return parts;
}

[[gnu::used, gnu::section("__libfuzzer_extra_counters")]] std::array<uint8_t, 4096> outcomes;

/// Returns the words of an error's cause, without its quoted names and its numbers.
std::string GetErrorKind(std::string_view message) {
  std::string kind;
  bool is_quoted = false;
  for (const char c : message.substr(message.rfind(':') + 1, 24)) {
    is_quoted = is_quoted != (c == '\'');
    if (!is_quoted && c >= 'a') kind += c;
  }
  return kind;
}

struct TimeLimitExceeded : std::exception {};

/// A valid model may need any amount of CPU time, so it is interrupted as by Ctrl-C. libFuzzer
/// reports code that cannot be interrupted as a timeout.
void Consume(const Parts& parts) {
  const InterruptScope scope([start = std::clock()] {
    if (std::clock() - start > CLOCKS_PER_SEC / 4) throw TimeLimitExceeded();
  });
  try {
    GetSelectedTarget().consume(parts);
    ReportOutcome("accepted");
  } catch (const Error& error) {
    Require(*error.what() != '\0', "an error has a message");
    ReportOutcome(GetErrorKind(error.what()));
  } catch (const TimeLimitExceeded&) {
    return;
  }
}

/// Mutates one part. Structured parts are chosen more often than raw bytes.
size_t Mutate(uint8_t* data, size_t size, size_t max_size, Random& random) {
  const std::vector<PartFormat>& formats = GetSelectedTarget().formats;
  const auto get_format = [&](size_t part) { return formats[std::min(part, formats.size() - 1)]; };
  Parts parts = SplitParts(data, size);
  std::vector<double> weights;
  for (const std::string& part : parts) {
    const double max_weight = get_format(weights.size()) == PartFormat::kBytes ? 50 : 300;
    weights.push_back(std::min(static_cast<double>(part.size() + 4), max_weight));
  }
  const size_t part = std::discrete_distribution<size_t>(weights.begin(), weights.end())(random);
  MutatePart(get_format(part), parts[part], random);
  const std::string joined = fmt::format("{}", fmt::join(parts, kSeparator));
  if (joined.size() > max_size) return size;
  std::ranges::copy(joined, data);
  return joined.size();
}

}  // namespace

std::filesystem::path WriteScratch(const std::filesystem::path& name, std::string_view contents) {
  static const testing::TemporaryDirectory directory;
  const std::filesystem::path path = directory.path() / name;
  if (name.has_parent_path()) create_directories(path.parent_path());
  remove(path);  // The old contents may still be mapped.
  return directory.Write(name.string(), contents);
}

void Require(bool condition, std::string_view invariant) {
  if (condition) return;
  fmt::print(stderr, "Invariant violated: {}\n", invariant);
  std::abort();
}

void ReportOutcome(std::string_view outcome) {
  outcomes[std::hash<std::string_view>()(outcome) % outcomes.size()] = 1;
}

void ReadEachByte(std::span<const std::byte> bytes) {
  static volatile std::byte last;
  for (const std::byte byte : bytes) last = byte;
  static_cast<void>(std::byte{last});
}

}  // namespace catamount::fuzz

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier)
extern "C" {

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  catamount::fuzz::Consume(catamount::fuzz::SplitParts(data, size));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  catamount::fuzz::Random random(seed);
  return catamount::fuzz::Mutate(data, size, max_size, random);
}

/// An allocation that is too large fails as it would under a memory limit.
[[gnu::visibility("default")]] const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=256:quarantine_size_mb=32:"
         "malloc_context_size=2";
}
}
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)
