// A builder of small ONNX files for tests.
#pragma once

#include <gmock/gmock.h>

#include <variant>

#include "formats/import.h"
#include "onnx/schema.pb.h"
#include "support/errors.h"
#include "support/files.h"

namespace catamount::testing {

namespace schema = onnx::schema;

/// TensorProto.DataType values.
inline constexpr int kFloat = 1;
inline constexpr int kInt64 = 7;

/// A subgraph or a function body.
struct BodySpec;
using AttributeSpec = std::variant<int, float, const char*, Shape, const BodySpec*>;

/// A node, written as "y = Op x w", with its attributes. The name "_" is an omitted input, and the
/// text "@name" refers to an attribute of the function's call.
struct NodeSpec {
  std::string text;
  std::map<std::string, AttributeSpec> attributes;
};

struct BodySpec {
  std::vector<NodeSpec> nodes;
  std::string output;
};

/// A model from the input x to the output y.
class OnnxFile {
 public:
  /// `axes` are lengths or names, such as "batch 3".
  OnnxFile(const std::string& axes, const std::vector<NodeSpec>& nodes, int opset = 18);

  OnnxFile& Input(const std::string& name, const std::string& axes, int element = kFloat);
  OnnxFile& AddFloats(const std::string& name, const Shape& shape,
                      const std::vector<float>& values);
  OnnxFile& AddInts(const std::string& name, const Shape& shape, const Shape& values);
  /// A function of the domain "local", whose inputs are `a` and `b`.
  OnnxFile& Function(const std::string& name, const BodySpec& body);

  schema::Model& model() { return model_; }
  schema::Tensor& initializer(int i) { return *model_.mutable_graph()->mutable_initializers(i); }
  const TemporaryDirectory& directory() const { return directory_; }

  std::filesystem::path Save() const;
  Graph Import(const ImportOptions& options = {}) const {
    return catamount::Import(Save(), options).graph;
  }
  /// Returns a callable for matchers such as FailsWith.
  auto DeferImport(const ImportOptions& options = {}) const {
    return [this, options] { Import(options); };
  }

 private:
  schema::Tensor& AddInitializer(const std::string& name, const Shape& shape, int element);

  schema::Model model_;
  TemporaryDirectory directory_;
};

/// Returns 1, 2, 3, ... in `shape`.
Tensor MakeIota(const Shape& shape);
/// Interprets `graph`, and returns the elements of its first output.
std::vector<float> RunGraph(const Graph& graph, const Tensor& x);
std::string GetOutputType(const Graph& graph);
/// Lists the operators other than inputs, outputs and constants, such as "pad conv".
std::string ListOperators(const Graph& graph);

}  // namespace catamount::testing
