// Option names for error messages, spelled as the caller's front end spells them.
#pragma once

#include <fmt/format.h>

#include <string_view>

namespace catamount {

enum class FrontEnd { kCpp, kCli, kPython };

inline FrontEnd active_front_end = FrontEnd::kCpp;

/// Selects the spelling for the whole process. Call it at startup, before creating any thread.
inline void SetFrontEnd(FrontEnd front_end) { active_front_end = front_end; }

/// An option name or a remedy in each front end's spelling. fmt formats it as get().
struct FrontEndText {
  std::string_view get() const {
    if (active_front_end == FrontEnd::kCpp) return cpp;
    return active_front_end == FrontEnd::kCli ? cli : python;
  }

  std::string_view cpp;
  std::string_view cli;
  std::string_view python;
};

inline constexpr FrontEndText kShapesOption{"CompileOptions::shapes", "--shape", "shapes="};
inline constexpr FrontEndText kOutputsOption{"CompileOptions::outputs", "--output", "outputs="};
inline constexpr FrontEndText kWeightsOption{"CompileOptions::weights", "--weights", "weights="};
inline constexpr FrontEndText kEpochOption{"CompileOptions::epoch", "--epoch", "epoch="};
inline constexpr FrontEndText kTargetsOption{"CompileOptions::targets", "--target", "target="};
inline constexpr FrontEndText kOnCpuOption{"CompileOptions::on_cpu", "--on-cpu", "on_cpu="};
inline constexpr FrontEndText kPreprocessOption{"CompileOptions::preprocess", "--preprocess",
                                                "preprocess="};
inline constexpr FrontEndText kMeanOption{R"(CompileOptions::preprocess["mean"])", "--mean",
                                          R"(preprocess={"mean": ...})"};
inline constexpr FrontEndText kActivationOption{"CompileOptions::activation", "--activation",
                                                "activation="};
inline constexpr FrontEndText kPrecisionOption{"CompileOptions::precision", "--precision",
                                               "precision="};
inline constexpr FrontEndText kCalibrationOption{"CompileOptions::calibration", "--calibrate",
                                                 "calibration="};

}  // namespace catamount

template <>
struct fmt::formatter<catamount::FrontEndText> : formatter<string_view> {
  auto format(const catamount::FrontEndText& text, format_context& context) const {
    return formatter<string_view>::format(text.get(), context);
  }
};
