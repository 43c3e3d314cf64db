#include "formats/tensorflow/import.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <system_error>

#include "base/check.h"
#include "base/file.h"
#include "formats/sidecar_file.h"
#include "formats/tensorflow/source.h"

namespace catamount::tensorflow {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSavedModelFileName = "saved_model.pb";

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// A GraphDef has no magic number, but it starts with a node, whose first fields are name and op.
bool HasGraphDefPrefix(std::string_view contents) {
  constexpr uint32_t kFirstField = 0x0a;
  constexpr uint32_t kSecondField = 0x12;
  google::protobuf::io::CodedInputStream stream(
      reinterpret_cast<const uint8_t*>(contents.data()),
      static_cast<int>(std::min<size_t>(contents.size(), 1 << 16)));
  int size = 0;
  const auto enter_first_field = [&] {
    return stream.ReadTag() == kFirstField && stream.ReadVarintSizeAsInt(&size);
  };
  const bool has_node = enter_first_field();
  return has_node && enter_first_field() && stream.Skip(size) && stream.ReadTag() == kSecondField;
}

bool IsKeras(const fs::path& path, std::string_view contents) {
  constexpr size_t kFirstZipNameOffset = 30;
  return contents.starts_with("\x89HDF\r\n") ||
         (contents.starts_with("PK") && contents.find("metadata.json") == kFirstZipNameOffset) ||
         (!contents.empty() && HasSuffix(path.string(), ".keras"));
}

TensorNames CanonicalizeNames(TensorNames names) {
  for (std::string& name : names) name = Port::Parse(name).name();
  return names;
}

}  // namespace

bool CanImport(const fs::path& path, std::string_view contents) {
  Check(!IsKeras(path, contents),
        "a Keras file contains no graph; export it as a SavedModel, and pass that directory: "
        "keras.models.load_model(FILE).export(DIRECTORY)");
  if (contents.empty()) {
    Check(Exists(path / kSavedModelFileName) || !Exists(path / "saved_model.pbtxt"),
          "the SavedModel is in text format; save it with as_text=False");
    return Exists(path / kSavedModelFileName);
  }
  Check(!HasSuffix(path.string(), ".pbtxt"),
        "the graph is in text format; write it with as_text=False");
  return HasGraphDefPrefix(contents) || HasSuffix(path.filename().string(), kSavedModelFileName);
}

ImportedModel Import(const fs::path& path, const ImportOptions& options) {
  ImportOptions canonical = {.inputs = CanonicalizeNames(options.inputs),
                             .outputs = CanonicalizeNames(options.outputs),
                             .operators = options.operators,
                             .forces_dynamic_batch = options.forces_dynamic_batch};
  for (const auto& [name, shape] : options.shapes)
    canonical.shapes[Port::Parse(name).name()] = shape;

  const fs::path file = Exists(path / kSavedModelFileName) ? path / kSavedModelFileName : path;
  const bool is_frozen = HasGraphDefPrefix(MappedFile(file).text());
  return ImportModel(is_frozen ? ReadFrozenGraph(file) : ReadSavedModel(file, canonical),
                     canonical);
}

}  // namespace catamount::tensorflow
