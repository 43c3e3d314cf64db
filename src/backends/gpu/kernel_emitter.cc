#include "backends/gpu/kernel_emitter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/blob.h"
#include "base/check.h"

namespace catamount::gpu {

std::string ExpandTemplate(std::string_view source, Substitutions substitutions) {
  std::string expanded;
  for (size_t dollar = 0; (dollar = source.find('$')) != std::string_view::npos;) {
    expanded += source.substr(0, dollar);
    source.remove_prefix(dollar + 1);
    const std::string_view name =
        source.substr(0, source.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"));
    const auto* match = std::ranges::find(substitutions, name, &Substitutions::value_type::first);
    Check<Error>(match != substitutions.end(), "a kernel template has no value for '${}'", name);
    expanded += match->second;
    source.remove_prefix(name.size());
  }
  return expanded += source;
}

std::string EmitFloatLiteral(float value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "(-INFINITY)" : "INFINITY";
  return fmt::format("({:.8e}f)", value);
}

std::string EmitOffset(const View& view, int begin, int end, std::string_view index) {
  const View merged = view.MergeAxes(begin, end);
  std::vector<std::string> terms;
  int64_t inner = 1;
  for (int axis = merged.rank() - 1; axis >= 0; inner *= merged.shape[axis--]) {
    if (merged.shape[axis] == 1 || merged.strides[axis] == 0) continue;
    terms.push_back(fmt::format("(int)((unsigned)({}) / {}u{}) * {}", index, inner,
                                axis == 0 ? "" : fmt::format(" % {}u", merged.shape[axis]),
                                merged.strides[axis]));
  }
  return terms.empty() ? "0" : fmt::format("({})", fmt::join(terms, " + "));
}

std::string EmitWindowOffset(const View& x, int first, const op::Window& window,
                             const Shape& positions, std::string_view pixel,
                             std::string_view tap_row, std::string_view tap_column) {
  const int spatial = x.rank() - 1 - static_cast<int>(window.size());
  std::string source;
  std::string inside = "true";
  std::string at;
  int64_t pixels = 1;
  int64_t taps = 1;
  for (int axis = static_cast<int>(window.size()) - 1; axis >= 0; --axis) {
    const op::WindowAxis& window_axis = window[axis];
    const int64_t length = x.shape[spatial + axis];
    const bool is_last = axis == std::ssize(window) - 1;
    const std::string tap =
        is_last ? std::string(tap_column)
                : fmt::format("(unsigned)({}) / {}u % {}u", tap_row, taps, window_axis.size);
    source += fmt::format(
        "const int c{} = (int)((unsigned)({}) / {}u % {}u) * {} - {} + (int)({}) * {};\n", axis,
        pixel, pixels, positions[axis], window_axis.stride, window_axis.before.number(), tap,
        window_axis.dilation);
    if (window_axis.GetInputIndex(0, 0) < 0 ||
        window_axis.GetInputIndex(positions[axis] - 1, window_axis.size - 1) >= length) {
      inside += fmt::format(" && (unsigned)c{} < {}u", axis, length);
    }
    at += fmt::format(" + c{} * {}", axis, x.strides[spatial + axis]);
    pixels *= positions[axis];
    if (!is_last) taps *= window_axis.size;
  }
  const std::string sample = fmt::format("(unsigned)({}) / {}u", pixel, pixels);
  return source + fmt::format("const bool inside = {};\nconst int at = {}{};\n", inside,
                              EmitOffset(x, first, spatial, sample), at);
}

int64_t FitVectorWidth(int64_t length, int64_t max_width) { return std::gcd(length, max_width); }

void KernelEmitter::DefineConstants(
    std::initializer_list<std::pair<std::string_view, int64_t>> constants) {
  for (const auto& [name, value] : constants) {
    constants_ += fmt::format("enum {{ {} = {} }};\n", name, value);
  }
}

std::string KernelEmitter::GetPointerName(const View& view) {
  const auto match = std::ranges::find_if(arguments_, [&](const View& argument) {
    return argument.buffer == view.buffer && argument.offset == view.offset;
  });
  const auto index = match - arguments_.begin();
  if (match == arguments_.end()) arguments_.push_back(view);
  return fmt::format("p{}", index);
}

bool KernelEmitter::IsVectorizable(const View& view) const {
  const View merged = view.MergeAxes(0, view.rank());
  const auto is_aligned = [&](int64_t count) { return count % width_ == 0; };
  return merged.strides.back() == 1 && is_aligned(merged.shape.back()) && is_aligned(view.offset) &&
         std::all_of(merged.strides.begin(), merged.strides.end() - 1, is_aligned);
}

std::string KernelEmitter::EmitReadAtOffset(const View& view, std::string_view offset) {
  return fmt::format("READ({}, {}, {})", GetName(view.storage), GetPointerName(view), offset);
}

std::string KernelEmitter::EmitRead(const View& view, std::string_view index) {
  return EmitReadAtOffset(view, EmitOffset(view, 0, view.rank(), index));
}

std::string KernelEmitter::EmitLoad(const View& view, std::string_view name, std::string_view index,
                                    std::string_view condition) {
  if (IsVectorizable(view)) {
    return fmt::format("float {0}[V];\nLOAD_IF({1}, V, {0}, {2} + {3}, {4})\n", name,
                       GetName(view.storage), GetPointerName(view),
                       EmitOffset(view, 0, view.rank(), index), condition);
  }
  const View merged = view.MergeAxes(0, view.rank());
  const bool is_uniform = merged.strides.back() == 0 && merged.shape.back() % width_ == 0;
  return fmt::format(
      "float {0}[V];\nEACH {0}[e] = {1} ? {2} : 0;\n", name, condition,
      EmitRead(view, is_uniform ? std::string(index) : fmt::format("{} + e", index)));
}

std::string KernelEmitter::EmitStore(const View& view, std::string_view name,
                                     std::string_view index) {
  std::string source;
  // Library kernels do not set the flag, but their overflows reach later stores as infinity or NaN.
  const bool is_fp16 = view.storage == StorageType::kFloat16;
  if (planner_.overflow_flag() &&
      (is_fp16 || planner_.GetBuffer(view.buffer).kind == Buffer::Kind::kOutput)) {
    source = fmt::format(
        "{{ bool fits = true;\nEACH fits &= fabs({}[e]) <= {};\nif (!fits) *{} = 1; }}\n", name,
        EmitFloatLiteral(is_fp16 ? 65504.0F : std::numeric_limits<float>::max()),
        GetPointerName(*planner_.overflow_flag()));
  }
  if (IsVectorizable(view)) {
    return source + fmt::format("STORE({}, V, {}, {} + {})\n", GetName(view.storage), name,
                                GetPointerName(view), EmitOffset(view, 0, view.rank(), index));
  }
  return source + fmt::format("EACH WRITE({}, {}, {}, {}[e]);\n", GetName(view.storage),
                              GetPointerName(view),
                              EmitOffset(view, 0, view.rank(), fmt::format("{} + e", index)), name);
}

Kernel KernelEmitter::Finish(std::string label, int64_t block_count, int64_t thread_count,
                             std::string_view body, std::string_view attributes) && {
  Kernel kernel = {.label = std::move(label),
                   .arguments = arguments_,
                   .block_count = block_count,
                   .thread_count = thread_count};
  std::vector<std::string> parameters;
  std::string prologue;
  for (const View& view : arguments_) {
    const std::string type_and_name =
        fmt::format("({}, p{})", GetName(view.storage), parameters.size());
    parameters.push_back("POINTER" + type_and_name);
    prologue += "OPEN" + type_and_name + " ";
  }
  const std::string head = fmt::format("\nKERNEL({}) {}", thread_count, attributes);
  const std::string tail =
      fmt::format("({}) {{\n{}\n{}enum {{ THREADS = {} }};\nLAUNCH_DEPENDENTS;\n{}}}\n",
                  fmt::join(parameters, ", "), prologue, constants_, thread_count, body);
  const std::string unnamed = head + tail;
  kernel.name = fmt::format("k{:016x}", ComputeChecksum(std::as_bytes(std::span(unnamed))));
  kernel.source = fmt::format("{} {}{}", head, kernel.name, tail);
  return kernel;
}

}  // namespace catamount::gpu
