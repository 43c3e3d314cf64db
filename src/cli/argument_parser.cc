#include "cli/argument_parser.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <utility>

#include "base/check.h"

namespace catamount::cli {
namespace {

constexpr const char* kCompileGroup = "Compilation (source models only)";
constexpr const char* kPrecisionGroup = "Quantization (source models only)";
constexpr const char* kImageGroup = "Preprocessing and classes (source models only)";

struct PreprocessFlag {
  const char* flag;
  const char* key;
  const char* value_name;
  const char* help;
};

constexpr auto kPreprocessFlags = std::to_array<PreprocessFlag>({
    {"--preprocess", "preset", "PRESET", "torchvision, caffe, ml-suite, keras or raw"},
    {"--fit", "fit", "NAME", "stretch, crop or letterbox"},
    {"--resize", "resize", "N|HxW", "The shorter side, or both sides, before the centre crop"},
    {"--rounding", "rounding", "NAME", "Crop rounding: torchvision, transformers or timm"},
    {"--fill", "fill", "VALUE", "The grey value of letterbox padding"},
    {"--interpolation", "interpolation", "NAME", "The resize filter, such as bicubic"},
    {"--channels", "channels", "NAME", "rgb, bgr or grey"},
    {"--scale", "scale", "S", "The factor for 0-255 pixel values, such as 1/255"},
    {"--mean", "mean", "VALUES|FILE", "Subtracted after scaling: values, or a .binaryproto"},
    {"--std", "std", "VALUES", "The divisor after the mean: one value, or one per channel"},
    {"--layout", "layout", "NAME", "nchw or nhwc"},
});

void AddCompileOptions(const OptionGroup& group, ModelArgument& model) {
  CompileOptions& options = model.options;
  group.Add("--weights", "FILE", MakePathParser(options.weights),
            "A .caffemodel or .params file; the default is the one next to MODEL");
  group.Add("--epoch", "N", options.epoch, "The MXNet checkpoint to load")
      ->check(MakeIntegerValidator(0));
  group.AddRepeatable("--shape", "NAME=1x3x224x224",
                      std::bind_front(&ModelArgument::AddShape, &model), "An input's shape");
  group.Add("--input", "NAME", options.inputs, "Start the graph at this tensor");
  group.Add("--output", "NAME", options.outputs, "End the graph at this tensor");
  group.Add("--target", "NAME", options.targets,
            "cpu (this machine), a CPU such as haswell, gpu, cuda[:N], opencl[:N] or reference");
  group.Add("--on-cpu", "NAME|KIND", options.on_cpu, "Run these layers on the CPU, not the GPU");
  group.Add("--max-rewrites", "N", options.max_rewrites, "Stop after N graph rewrites, to bisect")
      ->check(MakeIntegerValidator(0));
  const auto disable_plans = [&options] { options.plans = false; };
  group.app.add_flag_callback("--no-plans", disable_plans, "Store no packed weights; loads slower")
      ->group(group.name);
}

void AddImageOptions(const OptionGroup& group, CompileOptions& options) {
  for (const PreprocessFlag& row : kPreprocessFlags) {
    const auto store = [&](const std::string& text) { options.preprocess[row.key] = text; };
    group.Add(row.flag, row.value_name, store, row.help);
  }
  group.Add("--labels", "FILE", MakePathParser(options.labels),
            "Class names, as lines, JSON or a Python literal");
  group.Add("--activation", "NAME", options.activation,
            "softmax, sigmoid or none; the default is the graph's, else softmax");
}

void AddPrecisionOptions(const OptionGroup& group, CompileOptions& options) {
  group.Add("--precision", "NAME", options.precision, "f32 (the default), half or int8")
      ->check(CLI::IsMember({"f32", "half", "int8"}).description(""));
  group.Add("--calibrate", "DATA", MakePathParser(options.calibration),
            "Calibration data: a directory, list or .rec file of images, or a .npz file");
  // `verify` has its own --tolerance, for kernels, and quantizes with the default one.
  if (group.app.get_option_no_throw("--tolerance") != nullptr) return;
  group.Add("--tolerance", "T", options.tolerance, "The maximum relative error of the outputs")
      ->check(MakeRangeValidator(0, 1));
}

/// Appends the parsed flags of `app` that an artifact does not accept to `flags`.
void CollectSourceOnlyFlags(const CLI::App& app, bool uses_sample_inputs,
                            std::vector<std::string>& flags) {
  for (const CLI::Option* option : app.get_options()) {
    if (option->count() == 0 || (uses_sample_inputs && option->get_name() == "--shape")) continue;
    const std::string& group = option->get_group();
    if (group == kCompileGroup || group == kImageGroup || group == kPrecisionGroup) {
      flags.push_back(option->get_name());
    }
  }
}

}  // namespace

void OptionGroup::AddRepeatable(const char* flag, const char* value_name, const Parser& parser,
                                const char* help) const {
  const auto parse_all = [parser](const auto& texts) { std::ranges::for_each(texts, parser); };
  CLI::Option* option = app.add_option_function<std::vector<std::string>>(flag, parse_all, help);
  option->allow_extra_args(false)->type_name(value_name)->group(name);
}

OptionGroup::Parser OptionGroup::WrapParser(const char* flag, const Parser& parser) {
  return [flag, parser](const std::string& text) {
    try {
      parser(text);
    } catch (const InputError& error) {
      throw CLI::ValidationError(flag, error.what());
    }
  };
}

CLI::Validator MakeIntegerValidator(int min, int max) {
  return CLI::Range(min, max).description("");
}

CLI::Validator MakeRangeValidator(double min, double max) {
  const auto check = [min, max](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= min && value <= max ? std::string()
                                        : fmt::format("expected a number from {} to {}", min, max);
  };
  return {check, ""};
}

void AddModelOptions(CLI::App& app, ModelSubcommand& args, bool uses_sample_inputs,
                     std::function<void()> execute) {
  CompileOptions& options = args.model.options;
  const OptionGroup group = {app};
  group.Add("--cores", "N", options.cores, "The number of threads; the default is every core")
      ->check(MakeIntegerValidator());
  const auto sizes = std::make_shared<std::optional<std::vector<int>>>();
  const auto parse_sizes = [sizes](const std::string& text) { *sizes = ParseGroupSizes(text); };
  group.Add("--core-groups", "1,2,1", parse_sizes, "Pinned core groups of these sizes")
      ->excludes("--cores");
  app.add_flag("--json", args.json, "Print JSON");
  const auto parse_task = [&options](const std::string& name) { options.task = ParseTask(name); };
  group.Add("--task", "NAME", parse_task, "classify or raw; the default is inferred from MODEL");
  AddCompileOptions({app, kCompileGroup}, args.model);
  AddImageOptions({app, kImageGroup}, options);
  AddPrecisionOptions({app, kPrecisionGroup}, options);
  app.callback([&app, &args, uses_sample_inputs, sizes, execute = std::move(execute)] {
    if (*sizes) SetCoreGroups(**sizes);
    CollectSourceOnlyFlags(app, uses_sample_inputs, args.model.source_only_flags);
    execute();
  });
}

void AddPositionalWeights(CLI::App& app, CompileOptions& options) {
  const auto store = [&app, &options](const std::string& file) {
    Check<UsageError>(app.count("--weights") == 0, "the weights are given twice");
    options.weights = file;
  };
  OptionGroup{app, kCompileGroup}.Add("WEIGHTS", "", store, "The same as --weights");
}

}  // namespace catamount::cli
