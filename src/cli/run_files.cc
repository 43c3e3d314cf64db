#include "cli/run_files.h"

#include <algorithm>
#include <deque>
#include <future>
#include <memory>
#include <new>

#include "cli/input_files.h"
#include "scheduler/model_scheduler.h"

namespace catamount::cli {
namespace {

/// With two replicas, one decodes while the other runs.
constexpr int kMinReplicas = 2;
/// Each replica has its own activations, so the input elements of all replicas are limited.
constexpr double kMaxConcurrentElements = 32e6;
/// Enough pending work for the other replicas to continue past a slow file.
constexpr size_t kPendingBatchesPerReplica = 8;
/// Planning dynamic batching costs up to a hundred runs, which fewer files would not amortize.
constexpr size_t kMinFilesForBatching = 2000;

int ComputeMaxReplicas(const Model& model) {
  double element_count = 1;
  for (const TensorInfo& input : model.inputs()) {
    double row_size = 1;
    for (size_t axis = 1; axis < input.shape.size(); ++axis) {
      const auto* length = std::get_if<int64_t>(&input.shape[axis]);
      if (length == nullptr) return kMinReplicas;
      row_size *= static_cast<double>(*length);
    }
    element_count += row_size;
  }
  return std::max(static_cast<int>(kMaxConcurrentElements / element_count), kMinReplicas);
}

/// Divides `model`'s cores among replicas. Parallelism across files avoids the synchronization that
/// threads need within a layer.
std::vector<scheduler::Replica> MakeReplicas(const Model& model, size_t file_count) {
  if (file_count == 1) return {{model}};
  std::vector<CoreGroup> groups =
      model.group().Status().cpus.empty() ? std::vector<CoreGroup>() : CoreGroups();
  const int cores = model.cores();
  if (groups.empty()) {
    if (std::ranges::count(model.Describe().segments, "gpu", &SegmentInfo::backend) > 0) {
      return {{model}, {model.Replicate(CoreGroup::Unpinned(cores))}};
    }
    const int max_count = std::min(cores, ComputeMaxReplicas(model));
    const auto count = static_cast<int>(std::min<size_t>(max_count, file_count));
    for (int i = 0; i < count; ++i) groups.push_back(CoreGroup::Unpinned((cores + i) / count));
  }
  std::vector<scheduler::Replica> replicas;
  replicas.reserve(groups.size());
  for (const CoreGroup& group : groups) replicas.push_back({model.Replicate(group)});
  return replicas;
}

class FilePipeline : public scheduler::Pipeline {
 public:
  FilePipeline(const std::filesystem::path& path, int top) : result_{path.string()}, top_(top) {}

  NamedTensors Preprocess(const Model& model, int /*item_index*/) override {
    ModelInputs inputs = ReadModelInputs(model, result_.input);
    result_.placement = inputs.placement;
    error_prefix_ = result_.input + ": ";
    return std::move(inputs.tensors);
  }

  void Postprocess(const Model& model, std::span<const scheduler::Outputs> item_outputs) override {
    result_.output_names.clear();
    for (const TensorInfo& output : model.outputs()) result_.output_names.push_back(output.name);
    result_.outputs = item_outputs.front();
    if (model.IsClassifier()) result_.predictions = model.Rank(result_.outputs.front(), top_);
  }

  void OnComplete(const std::exception_ptr& error) { completion_.set_value(error); }

  /// An image's size determines its plan and its memory, so those errors are per input too.
  const Result& WaitForResult() {
    try {
      if (const auto error = completion_.get_future().get()) std::rethrow_exception(error);
    } catch (const NoPreprocessingError&) {
      throw;
    } catch (const Error& error) {
      result_.error = error_prefix_ + error.what();
    } catch (const std::bad_alloc&) {
      result_.error = result_.input + ": out of memory";
    }
    return result_;
  }

 private:
  Result result_;
  int top_;
  std::string error_prefix_;  ///< Empty during ReadModelInputs, whose errors name the file.
  std::promise<std::exception_ptr> completion_;
};

}  // namespace

void RunFiles(const Model& model, std::span<const std::filesystem::path> files, int top,
              const std::function<void(const Result&)>& on_result) {
  std::vector<scheduler::Replica> replicas = MakeReplicas(model, files.size());
  const Model& first = replicas.front().model;
  scheduler::BatchingPlan batching;
  if (files.size() >= kMinFilesForBatching) batching = scheduler::PlanDynamicBatching(first, {});
  const int batch_size = batching.batch_sizes.empty() ? 1 : batching.batch_sizes.front();
  const size_t max_pending =
      kPendingBatchesPerReplica * replicas.size() * std::max(batch_size, first.cores());
  scheduler::ModelScheduler queue(std::move(replicas), batching, max_pending, /*budget=*/nullptr);

  std::deque<std::shared_ptr<FilePipeline>> pending;
  for (auto file = files.begin(); file != files.end() || !pending.empty(); pending.pop_front()) {
    for (; file != files.end() && pending.size() < max_pending; ++file) {
      const auto& pipeline = pending.emplace_back(std::make_shared<FilePipeline>(*file, top));
      queue.Submit({pipeline, std::bind_front(&FilePipeline::OnComplete, pipeline)});
    }
    on_result(pending.front()->WaitForResult());
  }
}

}  // namespace catamount::cli
