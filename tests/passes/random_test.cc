// Seeded graphs that mix everything the rules match, with shared values and symbolic sizes.

#include <algorithm>
#include <numeric>
#include <random>

#include "fixture.h"
#include "passes/simplify.h"

namespace catamount::testing {
namespace {

class RandomGraphs : public SimplifyTest {
 protected:
  void Build(int seed) {
    graph_ = Graph();
    b_ = Builder(graph_);
    random_.seed(seed);
    values_ = {Input({seed % 2 == 0 ? n_ : 1, 4, seed % 3 == 0 ? 2 : h_, seed % 5 == 0 ? 3 : w_})};
    for (int i = 0; i < 14; ++i)
      values_.push_back(AddRandomNode(DrawIndex(4) > 0 ? values_.back() : DrawValue()));
    b_.Output("last", values_.back());
    b_.Output("any", DrawValue());
  }

 private:
  int DrawIndex(size_t count) { return static_cast<int>(random_() % count); }
  Value DrawValue() { return values_[DrawIndex(values_.size())]; }

  Value MakeBroadcastableConstant(Value x) {
    Shape shape;
    for (const Dim& dim : x.dims()) {
      shape.push_back(dim.is_number() && DrawIndex(2) != 0 ? dim.number() : 1);
    }
    return Weights(shape);
  }

  /// Returns an existing value that broadcasts to `x`.
  Value DrawBroadcastableValue(Value x) {
    const auto broadcasts = [](const Dim& a, const Dim& b) { return a == 1 || a == b; };
    for (int attempt = 0; attempt < 10; ++attempt) {
      const Value other = DrawValue();
      if (std::ranges::equal(other.dims(), x.dims(), broadcasts)) return other;
    }
    return x;
  }

  Value AddRandomTranspose(Value x) {
    Axes order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    for (int i = 1; i < x.rank(); ++i) std::swap(order[i], order[DrawIndex(i + 1)]);
    return b_.Transpose(x, order);
  }

  /// Merges `axis` with the next, or splits it.
  Value AddRandomReshape(Value x, int axis) {
    Dims dims = x.dims();
    if (axis + 1 < x.rank() && x.rank() > 2 + DrawIndex(3)) {
      dims[axis + 1] = dims[axis] * dims[axis + 1];
      dims.erase(dims.begin() + axis);
    } else if (x.rank() < 6) {
      const int64_t factor = FloorDiv(dims[axis], 2) * 2 == dims[axis] ? 2 : 1;
      dims[axis] = FloorDiv(dims[axis], factor);
      dims.insert(dims.begin() + axis + DrawIndex(2), factor);
    }
    return b_.Reshape(x, dims);
  }

  /// A padded window over a channels-first `x`.
  Value AddRandomWindow(Value x) {
    if (x.rank() != 4 || !x.dims()[1].is_number()) return AddRandomTranspose(x);
    const int64_t border = DrawIndex(2);
    const int64_t padding = DrawIndex(2);
    const op::WindowAxis axis{1 + border + padding, 1 + DrawIndex(2), 1, padding, 0};
    x = b_.ToChannelsLast(b_.Add(op::Pad{{0, 0, 0, border}, {0, 0, border, 0}}, {x}));
    const op::Pool pool{static_cast<op::Pool::Kind>(DrawIndex(3)), {axis, axis}, DrawIndex(2) == 0};
    return b_.ToChannelsFirst(DrawIndex(3) > 0 ? Conv(x, 4, axis) : b_.Add(pool, {x}));
  }

  Value AddRandomNode(Value x) {
    const int axis = DrawIndex(x.rank());
    switch (DrawIndex(16)) {
      case 0:
        return Relu(x);
      case 1:
        return Mul(x, Sigmoid(DrawBroadcastableValue(x)));
      case 2:
        return Mul(MakeBroadcastableConstant(x), x);
      case 3:
        return Sub(x, MakeBroadcastableConstant(x));
      case 4:
        return Add(DrawBroadcastableValue(x), x);
      case 5:
        return Mean(x, {axis});
      case 6:
        return b_.Add(op::Concat{axis}, {x, Div(x, 3.0)});
      case 7:
        return b_.Slice(x, axis, x.dims()[axis] - 1, CeilDiv(x.dims()[axis], 2), -1);
      case 8:
        return x.dims().back().is_number() ? Dense(x, 4) : b_.Add(op::Softmax{axis}, {x});
      case 9:
      case 10:
        return AddRandomTranspose(x);
      case 11:
      case 12:
        return AddRandomReshape(x, axis);
      default:
        return AddRandomWindow(x);
    }
  }

  std::mt19937 random_;
  std::vector<Value> values_;
};

TEST_F(RandomGraphs, SimplifyPreservesResults) {
  for (int seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Build(seed);
    simplified_ = graph_.Clone();
    // Rules that undid each other would reach the rewriter's limit, far above this one.
    EXPECT_LT(Simplify(simplified_), 8 * std::ssize(graph_.nodes())) << ToString(graph_);
    ExpectSameResults(graph_, simplified_);
  }
}

}  // namespace
}  // namespace catamount::testing
