#include "runtime/artifact.h"

#include <flatbuffers/minireflect.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <system_error>
#include <utility>

#include "base/atomic_file.h"
#include "base/check.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/limits.h"
#include "base/memory.h"
#include "catamount/model.h"
#include "runtime/graph_codec.h"
#include "runtime/task.h"

namespace catamount {
namespace {

using flatbuffers::Offset;
using Strings = flatbuffers::Vector<Offset<flatbuffers::String>>;

static_assert(std::endian::native == std::endian::little, "weights are mapped as they are stored");
static_assert(sizeof(ArtifactHeader) == 32);
static_assert(std::ranges::equal(ArtifactHeader::kMagic, kArtifactMagic));

constexpr int64_t kPageBytes = 4096;
/// The maximum nesting of the index's tables, which bounds the recursion of reading them.
constexpr int kMaxDepth = 512;

uint64_t GetWeightsOffset(const ArtifactHeader& header) {
  return RoundUp(int64_t{sizeof(header)} + header.index_size, kPageBytes);
}

/// Bounds verification time: the verifier rereads a shared string list for each plan that uses it.
bool HasValidPlanCount(std::span<const uint8_t> index) {
  constexpr size_t kMaxPlans = 256;
  flatbuffers::Verifier verifier(index.data(), index.size());
  if (verifier.VerifyOffset(0) == 0) return false;
  const auto* root = flatbuffers::GetRoot<flatbuffers::Table>(index.data());
  if (!root->VerifyTableStart(verifier) ||
      !root->VerifyOffsetRequired(verifier, stored::Index::VT_PLANS)) {
    return false;
  }
  const auto* plans = stored::GetIndex(index.data())->plans();
  return verifier.VerifyVector(plans) && plans->size() <= kMaxPlans;
}

/// Bounds the decoded size. Strings and lists may be shared, so a small index can expand without
/// limit.
class SizeChecker final : public flatbuffers::IterationVisitor {
 public:
  explicit SizeChecker(size_t index_size) : remaining_bytes_(index_size + kMaxExpandedBytes) {}

  void String(const flatbuffers::String* text) override { ConsumeBytes(text->size()); }
  void Element(size_t /*index*/, flatbuffers::ElementaryType type,
               const flatbuffers::TypeTable* /*table*/, const uint8_t* /*value*/) override {
    ConsumeBytes(type == flatbuffers::ET_FLOAT ? sizeof(float) : sizeof(std::string));
  }

 private:
  void ConsumeBytes(size_t bytes) {
    Check(bytes <= remaining_bytes_, "its index expands past the limit of {} MiB",
          kMaxExpandedBytes >> 20);
    remaining_bytes_ -= bytes;
  }

  size_t remaining_bytes_;
};

bool IsWellFormed(std::span<const std::byte> index) {
  if (index.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return false;
  // A table takes at least four bytes, so only tables that are referenced many times exceed this.
  const auto max_tables = static_cast<flatbuffers::uoffset_t>(index.size() / 4);
  const std::span bytes(reinterpret_cast<const uint8_t*>(index.data()), index.size());
  flatbuffers::Verifier verifier(bytes.data(), bytes.size(), kMaxDepth, max_tables);
  if (!HasValidPlanCount(bytes) || !stored::VerifyIndexBuffer(verifier)) return false;
  SizeChecker check(bytes.size());
  flatbuffers::IterateFlatBuffer(bytes.data(), stored::IndexTypeTable(), &check);
  return true;
}

/// The distinct blobs of a file that is being written, and their locations.
class WeightsSection {
 public:
  uint32_t AddBlob(const Blob& blob) {
    const auto [entry, is_new] =
        indices_.try_emplace({blob.checksum(), blob.size()}, static_cast<uint32_t>(blobs_.size()));
    if (is_new) {
      blobs_.push_back(blob);
      locations_.emplace_back();
    }
    return entry->second;
  }

  /// Assigns offsets to the blobs of at most `max_size` bytes that have none yet.
  void AssignOffsets(size_t max_size = SIZE_MAX) {
    for (size_t i = 0; i < blobs_.size(); ++i) {
      const auto size = static_cast<int64_t>(blobs_[i].size());
      if (locations_[i].size() != 0 || blobs_[i].size() > max_size) continue;
      const int64_t offset =
          size == 0 ? 0 : RoundUp(size_, size >= kPageBytes ? kPageBytes : kAlignment);
      locations_[i] = stored::Blob(offset, size, blobs_[i].checksum());
      size_ = std::max(size_, offset + size);
    }
  }

  const std::vector<stored::Blob>& locations() const { return locations_; }
  int64_t size() const { return size_; }

  void Write(AtomicFile& file, uint64_t start) const {
    for (size_t i = 0; i < blobs_.size(); ++i) {
      file.Write(start + locations_[i].offset(), blobs_[i].bytes());
    }
  }

 private:
  std::map<std::pair<uint64_t, size_t>, uint32_t> indices_;
  std::vector<Blob> blobs_;
  std::vector<stored::Blob> locations_;
  int64_t size_ = 0;
};

Offset<stored::Plan> EncodePlan(const StoredPlan& plan, WeightsSection& section,
                                flatbuffers::FlatBufferBuilder& builder) {
  std::vector<Offset<stored::PackedWeights>> weights;
  weights.reserve(plan.weights.size());
  for (const auto& [key, data] : plan.weights) {
    weights.push_back(
        stored::CreatePackedWeights(builder, builder.CreateString(key), section.AddBlob(data)));
  }
  const auto targets = builder.CreateVectorOfStrings(plan.targets);
  const auto packing = builder.CreateString(plan.packing);
  return stored::CreatePlan(builder, targets, packing, builder.CreateVector(weights));
}

Offset<stored::Quantization> EncodeQuantization(const Artifact& artifact,
                                                flatbuffers::FlatBufferBuilder& builder) {
  if (!artifact.quantization) return {};
  const QuantizationReport& report = *artifact.quantization;
  std::vector<Offset<stored::LayerError>> errors;
  errors.reserve(artifact.layer_errors.size());
  for (const auto& [layer, error] : artifact.layer_errors) {
    errors.push_back(stored::CreateLayerError(builder, builder.CreateString(layer), error));
  }
  const auto precision = builder.CreateString(report.precision);
  const auto lifted = builder.CreateVectorOfStrings(report.lifted);
  return stored::CreateQuantization(builder, precision, report.tolerance, report.error,
                                    report.agreement, report.calibrated, report.held_out,
                                    report.passed_over, lifted, builder.CreateVector(errors));
}

Offset<stored::MeanImage> EncodeMeanImage(const std::optional<Tensor>& image,
                                          flatbuffers::FlatBufferBuilder& builder) {
  if (!image) return {};
  const auto shape = builder.CreateVector(image->shape());
  return stored::CreateMeanImage(
      builder, shape, builder.CreateVector(image->values<float>().data(), image->size()));
}

flatbuffers::DetachedBuffer EncodeIndex(const Artifact& artifact, WeightsSection& section) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<Offset<stored::Plan>> plans;
  plans.reserve(artifact.plans.size());
  for (const StoredPlan& plan : artifact.plans) plans.push_back(EncodePlan(plan, section, builder));
  section.AssignOffsets();
  const auto graph = EncodeGraph(
      *artifact.graph, [&](const Blob& blob) { return section.AddBlob(blob); }, builder);
  // Planning may read small constants, and a page fault also maps the neighbouring pages. Keep them
  // apart from the large constants, which are not read if a stored plan applies.
  section.AssignOffsets(kPageBytes - 1);
  section.AssignOffsets();

  std::vector<Offset<stored::Option>> preprocessing;
  for (const auto& [option, value] : artifact.preprocessing) {
    const auto name = builder.CreateString(option);
    preprocessing.push_back(stored::CreateOption(builder, name, builder.CreateString(value)));
  }
  const auto options = builder.CreateVector(preprocessing);
  const auto blobs = builder.CreateVectorOfStructs(section.locations());
  const auto labels = builder.CreateVectorOfStrings(artifact.labels);
  const auto activation = builder.CreateString(GetName(artifact.activation));
  const auto targets = builder.CreateVectorOfStrings(artifact.targets);
  const auto on_cpu = builder.CreateVectorOfStrings(artifact.on_cpu);
  const auto quantization = EncodeQuantization(artifact, builder);
  const auto mean_image = EncodeMeanImage(artifact.mean_image, builder);
  const auto task = artifact.task ? builder.CreateString(ToString(*artifact.task)) : 0;
  const auto symbols_allowing_zero = builder.CreateVectorOfStrings(artifact.symbols_allowing_zero);
  builder.Finish(stored::CreateIndex(
      builder, blobs, graph, options, labels, activation, artifact.any_batch, targets, on_cpu,
      artifact.saves_plans, builder.CreateVector(plans), quantization, mean_image,
      artifact.independent_rows, task, artifact.is_task_inferred, symbols_allowing_zero));
  return builder.Release();
}

std::vector<std::string> DecodeStrings(const Strings& strings) {
  std::vector<std::string> decoded;
  decoded.reserve(strings.size());
  for (const flatbuffers::String* text : strings) decoded.push_back(text->str());
  return decoded;
}

void DecodeQuantization(const stored::Quantization& stored, Artifact& artifact) {
  artifact.quantization = {.precision = stored.precision()->str(),
                           .tolerance = stored.tolerance(),
                           .error = stored.error(),
                           .agreement = stored.agreement(),
                           .calibrated = stored.calibrated(),
                           .held_out = stored.held_out(),
                           .passed_over = stored.passed_over(),
                           .lifted = DecodeStrings(*stored.lifted())};
  for (const auto* entry : *stored.layer_errors()) {
    artifact.layer_errors[entry->layer()->str()] = entry->error();
  }
}

Artifact DecodeIndex(const stored::Index& index, const std::vector<Blob>& blobs) {
  const IndexToBlob get_blob = [&](uint32_t blob_index) {
    Check(blob_index < blobs.size(), "blob index {} is out of range for {} blobs", blob_index,
          blobs.size());
    return blobs[blob_index];
  };
  Artifact artifact = {
      .graph = std::make_shared<const Graph>(DecodeGraph(*index.graph(), get_blob)),
      .labels = DecodeStrings(*index.labels()),
      .activation = ParseEnum<Activation, ModelError>(index.activation()->str(), "activation"),
      .independent_rows = index.independent_rows(),
      .any_batch = index.any_batch(),
      .targets = DecodeStrings(*index.targets()),
      .on_cpu = DecodeStrings(*index.on_cpu()),
      .saves_plans = index.saves_plans()};
  for (const stored::Option* option : *index.preprocessing()) {
    artifact.preprocessing[option->name()->str()] = option->value()->str();
  }
  for (const stored::Plan* plan : *index.plans()) {
    artifact.plans.push_back({DecodeStrings(*plan->targets()), plan->packing()->str()});
    for (const stored::PackedWeights* weights : *plan->weights()) {
      artifact.plans.back().weights.push_back({weights->key()->str(), get_blob(weights->blob())});
    }
  }
  if (const stored::MeanImage* image = index.mean_image()) {
    const auto values = std::span(image->values()->data(), image->values()->size());
    artifact.mean_image = Tensor::Copy(
        DType::kFloat32, {image->shape()->begin(), image->shape()->end()}, std::as_bytes(values));
  }
  if (const auto* task = index.task()) {
    artifact.task = ParseEnum<Task, ModelError>(task->string_view(), "task");
    artifact.is_task_inferred = index.is_task_inferred();
  }
  if (const auto* symbols = index.symbols_allowing_zero()) {
    artifact.symbols_allowing_zero = DecodeStrings(*symbols);
  }
  if (index.quantization() != nullptr) DecodeQuantization(*index.quantization(), artifact);
  return artifact;
}

/// Returns the header, after checking that its sizes lie within the file.
ArtifactHeader ReadHeader(const MappedFile& file, const std::string& name) {
  Check(file.text().starts_with(kArtifactMagic),
        "{} is not a Catamount artifact; a source model must be compiled first", name);
  const size_t size = file.bytes().size();
  ArtifactHeader header;
  Check(size >= sizeof(header), "{} is truncated: it has only {} bytes", name, size);
  std::memcpy(&header, file.bytes().data(), sizeof(header));
  Check(header.version <= ArtifactHeader::kVersion,
        "{} has format version {}, but this release reads up to {}; use a newer Catamount", name,
        header.version, ArtifactHeader::kVersion);
  Check(size >= header.file_size, "{} is truncated: it has {} of {} bytes", name, size,
        header.file_size);
  Check(header.version > 0 && size == header.file_size && GetWeightsOffset(header) <= size,
        "{} is damaged: its header does not describe it", name);
  return header;
}

}  // namespace

void WriteArtifact(const Artifact& artifact, const std::filesystem::path& path) {
  WeightsSection section;
  const flatbuffers::DetachedBuffer buffer = EncodeIndex(artifact, section);
  const auto index = std::as_bytes(std::span(buffer.data(), buffer.size()));
  Check(IsWellFormed(index), "the graph is too large or nested too deeply to be saved");
  ArtifactHeader header = {.index_size = static_cast<uint32_t>(index.size()),
                           .index_checksum = ComputeChecksum(index)};
  header.file_size = GetWeightsOffset(header) + section.size();

  std::vector<std::byte> head(GetWeightsOffset(header));
  std::memcpy(head.data(), &header, sizeof(header));
  std::ranges::copy(index, head.begin() + sizeof(header));
  AtomicFile file(path, OutputFormat::kArtifact);
  file.Write(0, head);
  section.Write(file, head.size());
  artifact.sources.CheckIntact();
  file.Commit();
}

Artifact ReadArtifact(const std::filesystem::path& path) {
  SourceFileRecorder recorder;
  const MappedFile file(path);
  const std::string name = path.string();
  const ArtifactHeader header = ReadHeader(file, name);
  const auto bytes = file.bytes().subspan(sizeof(header), header.index_size);
  Check(ComputeChecksum(bytes) == header.index_checksum,
        "{} is damaged: its index does not match its checksum", name);
  Check(WithErrorContext(name, [&] { return IsWellFormed(bytes); }),
        "{} is damaged: its index is malformed", name);
  const stored::Index& index = *stored::GetIndex(bytes.data());

  const auto section = file.bytes().subspan(GetWeightsOffset(header));
  std::vector<Blob> blobs;
  for (flatbuffers::uoffset_t i = 0; i < index.blobs()->size(); ++i) {
    stored::Blob location;  // The verifier does not check that a vector's structs are aligned.
    std::memcpy(&location, index.blobs()->Data() + i * sizeof(location), sizeof(location));
    Check(location.offset() % kAlignment == 0 && location.offset() <= section.size() &&
              location.size() <= section.size() - location.offset(),
          "{} is damaged: blob {} is misaligned or outside the weights section", name, i);
    blobs.emplace_back(section.subspan(location.offset(), location.size()), file.owner(),
                       location.checksum(), name);
  }
  Artifact artifact = WithErrorContext(name, [&] { return DecodeIndex(index, blobs); });
  artifact.sources = recorder.Finish();
  artifact.stored_blobs = std::move(blobs);
  return artifact;
}

bool IsArtifact(const std::filesystem::path& path) {
  std::error_code missing;
  return is_regular_file(path, missing) &&
         InputFile(path).ReadPrefix(kArtifactMagic.size()) == kArtifactMagic;
}

}  // namespace catamount
