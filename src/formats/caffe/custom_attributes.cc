#include "formats/caffe/custom_attributes.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <limits>
#include <map>
#include <string>

#include "base/check.h"
#include "base/text.h"

namespace catamount::caffe {
namespace {

using google::protobuf::io::Tokenizer;

/// A scalar field value, in every representation that applies to it.
struct Scalar {
  enum class Kind : uint8_t { kBool, kInteger, kReal, kString };

  Kind kind = Kind::kString;
  std::string text;
  int64_t integer = 0;
  double real = 0;
};

using ScalarFields = std::map<std::string, std::vector<Scalar>>;

template <class T, class Member>
AttributeValue ToAttributeValue(const std::vector<Scalar>& scalars, Member member) {
  if (scalars.size() == 1) return static_cast<T>(scalars[0].*member);
  std::vector<T> list;
  list.reserve(scalars.size());
  for (const Scalar& scalar : scalars) list.push_back(static_cast<T>(scalar.*member));
  return list;
}

/// Converts `scalars` to the first of bool, integer, real and string that represents them all.
AttributeValue ToAttributeValue(const std::vector<Scalar>& scalars) {
  using enum Scalar::Kind;
  const Scalar::Kind kind = std::ranges::max(scalars, {}, &Scalar::kind).kind;
  if (kind == kBool) return ToAttributeValue<bool>(scalars, &Scalar::integer);
  if (kind == kInteger) return ToAttributeValue<int64_t>(scalars, &Scalar::integer);
  if (kind == kReal) return ToAttributeValue<double>(scalars, &Scalar::real);
  return ToAttributeValue<std::string>(scalars, &Scalar::text);
}

/// The text has already been parsed successfully, so tokenizer errors are ignored.
class ParameterReader final : google::protobuf::io::ErrorCollector {
 public:
  explicit ParameterReader(std::string_view text)
      : stream_(text.data(), static_cast<int>(text.size())), tokens_(&stream_, this) {
    tokens_.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
    tokens_.set_allow_f_after_float(true);
    tokens_.Next();
  }

  std::vector<ScalarFields> Read() && {
    ReadFields({});
    return std::move(layers_);
  }

 private:
  using Path = std::vector<std::string>;

  static constexpr size_t kMaxDepth = 32;

#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int /*line*/, int /*column*/, absl::string_view /*text*/) override {}
#else
  void AddError(int /*line*/, int /*column*/, const std::string& /*text*/) override {}
#endif

  bool IsAtEnd() { return tokens_.current().type == Tokenizer::TYPE_END; }
  bool TryConsume(std::string_view symbol) {
    if (tokens_.current().text != symbol) return false;
    tokens_.Next();
    return true;
  }

  void ReadFields(const Path& block) {
    while (!IsAtEnd() && !TryConsume("}") && !TryConsume(">")) {
      Path field = block;
      field.push_back(tokens_.current().text);
      // An extension's name is several tokens in brackets.
      if (TryConsume("[")) {
        while (!IsAtEnd() && !TryConsume("]")) tokens_.Next();
      } else {
        tokens_.Next();
      }
      TryConsume(":");
      if (TryConsume("[")) {
        for (; !IsAtEnd() && !TryConsume("]"); TryConsume(",")) ReadValue(field);
      } else {
        ReadValue(field);
      }
      if (!TryConsume(",")) TryConsume(";");
    }
  }

  void ReadValue(const Path& field) {
    const bool in_layer = field[0] == "layer" || field[0] == "layers";
    if (TryConsume("{") || TryConsume("<")) {
      Check(field.size() < kMaxDepth, "the block nesting depth exceeds the limit of {}", kMaxDepth);
      if (in_layer && field.size() == 1) layers_.emplace_back();
      ReadFields(field);
      return;
    }
    const Scalar scalar = ReadScalar();
    if (in_layer && field.size() > 2 && field[1].ends_with("_param")) {
      std::string name = field[2];
      for (size_t i = 3; i < field.size(); ++i) name += "." + field[i];
      layers_.back()[name].push_back(scalar);
    }
  }

  Scalar ReadScalar() {
    using enum Scalar::Kind;
    const int sign = TryConsume("-") ? -1 : 1;
    const Tokenizer::Token token = tokens_.current();
    Scalar scalar;
    for (; tokens_.current().type == Tokenizer::TYPE_STRING; tokens_.Next()) {
      Tokenizer::ParseStringAppend(tokens_.current().text, &scalar.text);
    }
    if (token.type == Tokenizer::TYPE_STRING) return scalar;
    tokens_.Next();
    scalar.text = (sign < 0 ? "-" : "") + token.text;
    uint64_t magnitude = token.text == "true" ? 1 : 0;
    if (token.text == "true" || token.text == "false") {
      scalar.kind = kBool;
    } else if (token.type == Tokenizer::TYPE_INTEGER &&
               Tokenizer::ParseInteger(token.text, std::numeric_limits<int64_t>::max(),
                                       &magnitude)) {
      scalar.kind = kInteger;
    } else if (token.type == Tokenizer::TYPE_FLOAT) {
      return {kReal, scalar.text, 0, sign * Tokenizer::ParseFloat(token.text)};
    }
    scalar.integer = sign * static_cast<int64_t>(magnitude);
    scalar.real = static_cast<double>(scalar.integer);
    return scalar;
  }

  google::protobuf::io::ArrayInputStream stream_;
  Tokenizer tokens_;
  std::vector<ScalarFields> layers_;
};

}  // namespace

std::vector<LayerAttributes> ReadCustomAttributes(std::string_view text) {
  std::vector<LayerAttributes> layers;
  for (const ScalarFields& fields : ParameterReader(StripByteOrderMark(text)).Read()) {
    LayerAttributes& attributes = layers.emplace_back();
    for (const auto& [name, scalars] : fields) attributes[name] = ToAttributeValue(scalars);
  }
  return layers;
}

}  // namespace catamount::caffe
