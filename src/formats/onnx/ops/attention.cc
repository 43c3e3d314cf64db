// Attention and RotaryEmbedding.
#include <array>
#include <cmath>
#include <limits>

#include "formats/layers/indexing.h"
#include "formats/lowering.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {

using enum op::Binary::Kind;

namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// Returns `x` as [batch, heads, tokens, depth]. For an `x` of [batch, tokens, heads * depth], the
/// attribute named `count` holds the number of heads.
Value SplitHeads(NodeContext& node, Builder& b, Value x, std::string_view count) {
  node.IgnoreAttribute(count);
  if (x.rank() == 4) return x;
  CheckRank(x.type(), 3);
  const auto heads = node.GetAttribute<int64_t>(count);
  const Dims& dims = x.dims();
  return b.Transpose(b.Reshape(x, {dims[0], dims[1], heads, FloorDiv(dims[2], heads)}),
                     {0, 2, 1, 3});
}

/// Inverts the SplitHeads that was applied to `like`.
Value JoinHeads(Builder& b, Value x, Value like) {
  const Dims& dims = x.dims();
  if (like.rank() == 4) return x;
  return b.Reshape(b.Transpose(x, {0, 2, 1, 3}), {dims[0], dims[2], dims[1] * dims[3]});
}

/// Repeats each key or value head for its group of query heads (grouped-query attention).
Value RepeatHeads(Builder& b, Value x, const Dim& heads) {
  const Dims& dims = x.dims();
  if (dims[1] == heads) return x;
  const op::Broadcast repeat{{dims[0], dims[1], FloorDiv(heads, dims[1]), dims[2], dims[3]}};
  return b.Reshape(b.Add(repeat, {InsertAxis(b, x, 2)}), {dims[0], heads, dims[2], dims[3]});
}

/// Converts `mask` to an additive bias. Keys past its end are masked.
Value ConvertMask(Builder& b, Value mask, const Dim& keys) {
  mask = b.ExpandToRank(mask, 4);
  const Value bias = mask.dtype() == DType::kBool ? b.Select(mask, b.Scalar(0), b.Scalar(kMasked))
                                                  : b.Cast(mask, DType::kFloat32);
  const Dim missing = keys - bias.dims().back();
  if (missing == 0) return bias;
  return b.Add(op::Pad{.before = Dims(4, 0), .after = {0, 0, 0, Max(missing, 0)}, .value = kMasked},
               {bias});
}

/// Combines the mask, causality, sliding window and key padding into one additive bias, if any.
std::optional<Value> BuildAttentionBias(NodeContext& node, Builder& b, const Dim& queries,
                                        const Dim& keys) {
  std::optional<Value> bias;
  if (node.HasInput(3)) bias = ConvertMask(b, node.GetInput(3), keys);
  const auto mask_unless = [&](Value allowed) {
    const Value kept = bias ? *bias : b.Scalar(0);
    bias = b.Select(allowed, kept, b.Scalar(kMasked));
  };
  const Value key = IotaAlong(b, keys, 3, 4);
  // With a KV cache, the queries are aligned with the last keys.
  Value first = MakeScalar(b, node.HasInput(4) ? node.GetInput(4).dims()[2] : 0);
  if (node.HasInput(6)) {
    Check(!node.HasInput(4), "past_key cannot be combined with nonpad_kv_seqlen");
    const Value counts =
        b.Reshape(node.GetInput(6), {ComputeProduct(node.GetInput(6).dims()), 1, 1, 1});
    mask_unless(b.Binary(kLess, key, counts));
    first = b.Binary(kSub, counts, MakeScalar(b, queries));
  }
  const Value distance = b.Binary(kSub, key, b.Binary(kAdd, IotaAlong(b, queries, 2, 4), first));
  const auto left = static_cast<double>(node.GetInt("left_window_size", -1));
  const auto right = static_cast<double>(node.GetInt("right_window_size", -1));
  if (node.GetBool("is_causal")) mask_unless(b.Binary(kLessEqual, distance, 0));
  if (right >= 0) mask_unless(b.Binary(kLessEqual, distance, right));
  if (left >= 0) mask_unless(b.Binary(kLessEqual, ScaleBy(b, distance, -1), left));
  return bias;
}

}  // namespace

Value Attention(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("softmax_precision");
  const Value queries = SplitHeads(node, b, node.GetInput(0), "q_num_heads");
  std::vector<Value> operands = {queries};
  for (const size_t i : {1, 2}) {
    Value x = SplitHeads(node, b, node.GetInput(i), "kv_num_heads");
    if (node.HasInput(4) || node.HasInput(5)) x = b.Add(op::Concat{2}, {node.GetInput(i + 3), x});
    node.SetOutput(i, x);
    operands.push_back(RepeatHeads(b, x, queries.dims()[1]));
  }
  const float scale = node.HasAttribute("scale")
                          ? node.GetAttribute<float>("scale")
                          : 1 / std::sqrt(static_cast<float>(queries.dims()[3].number()));
  const std::optional<Value> bias =
      BuildAttentionBias(node, b, queries.dims()[2], operands[1].dims()[2]);
  // A query whose keys are all masked yields zeros.
  const bool may_mask_all =
      node.HasInput(3) || node.HasInput(6) || node.HasAttribute("left_window_size");
  const auto zero_if_masked = [&](Value x) {
    if (!bias || !may_mask_all) return x;
    const Value max_bias = b.Add(op::Reduce{op::Reduce::Kind::kMax, {3}}, {*bias});
    return b.Select(b.Binary(kEqual, max_bias, kMasked), b.Scalar(0), x);
  };

  // The unfused stages, for qk_matmul_output and softcap. Unused ones are removed later.
  const float cap = node.GetFloat("softcap", 0);
  const Value scores =
      ScaleBy(b, b.Add(op::MatMul{}, {queries, TransposeMatrix(b, operands[1])}), scale);
  const Value capped =
      cap > 0 ? ScaleBy(b, b.Unary(op::Unary::Kind::kTanh, b.Binary(kDiv, scores, cap)), cap)
              : scores;
  const Value biased = bias ? b.Binary(kAdd, capped, *bias) : capped;
  const Value weights = zero_if_masked(b.Add(op::Softmax{3}, {biased}));
  const std::array stages = {scores, capped, biased, weights};
  const int64_t stage = node.GetInt("qk_matmul_output_mode", 0);
  Check(stage >= 0 && stage < std::ssize(stages), "qk_matmul_output_mode must be 0 to 3, but is {}",
        stage);
  node.SetOutput(3, stages[stage]);

  if (cap > 0) return JoinHeads(b, b.Add(op::MatMul{}, {weights, operands[2]}), node.GetInput(0));
  if (bias) operands.push_back(*bias);
  return JoinHeads(b, zero_if_masked(b.Add(op::Attention{scale}, operands)), node.GetInput(0));
}

Value RotaryEmbedding(NodeContext& node, Builder& b) {
  const Value x = SplitHeads(node, b, node.GetInput(0), "num_heads");
  const Dim& depth = x.dims()[3];
  const int64_t rotary_dim = node.GetInt("rotary_embedding_dim", 0);
  const Dim pairs = FloorDiv(rotary_dim == 0 ? depth : rotary_dim, 2);
  const auto table = [&](size_t i) {
    Value values = node.GetInput(i);
    if (node.HasInput(3))
      values = layers::Gather(b, node.constant_folder(), values, node.GetInput(3), 0);
    CheckRank(values.type(), 3);
    UnifyDims(values.dims()[2], pairs, "counts of angles and of pairs");
    return InsertAxis(b, values, 1);
  };
  const Value cos = table(1);
  const Value sin = table(2);
  const bool interleaved = node.GetBool("interleaved");
  const Value real = b.Slice(x, 3, 0, pairs, interleaved ? 2 : 1);
  const Value imaginary = b.Slice(x, 3, interleaved ? 1 : pairs, pairs, interleaved ? 2 : 1);
  const int pair_axis = interleaved ? 4 : 3;
  const auto rotate = [&](op::Binary::Kind kind, Value first, Value second) {
    const Value term = b.Binary(kMul, real, first);
    return InsertAxis(b, b.Binary(kind, term, b.Binary(kMul, imaginary, second)), pair_axis);
  };
  Dims dims = x.dims();
  dims[3] = pairs * 2;
  const Value y = b.Reshape(
      b.Add(op::Concat{pair_axis}, {rotate(kSub, cos, sin), rotate(kAdd, sin, cos)}), dims);
  return JoinHeads(b, layers::Concat(b, {y, b.Slice(x, 3, dims[3], depth - dims[3])}, 3),
                   node.GetInput(0));
}

}  // namespace catamount::onnx::lower
