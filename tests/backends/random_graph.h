// Seeded random graphs, with sizes on both sides of every tile boundary.
#pragma once

#include <cstdlib>
#include <random>

#include "base/integer.h"
#include "harness.h"

namespace catamount::testing {

/// Builds a graph of rank-4 tensors, in which each layer reads one of the last two values.
class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed) : graph_(seed), engine_(seed) {
    values_ = {
        graph_.Input({Pick({1, 1, 2, 3}), RandomLength(), RandomLength(), RandomChannels()})};
    for (int64_t layers = RandomInt(2, 8); layers > 0; --layers) {
      const Value next = AddLayer(
          values_[values_.size() - RandomInt(1, std::min<int64_t>(std::ssize(values_), 2))]);
      if (ComputeProduct(next.dims()).number() < 40'000) values_.push_back(next);
    }
    for (const Value value : values_) {
      if (value.node().users().empty() || RandomInt(0, 9) == 0) graph_.Output(value);
    }
    graph_.Output(values_.back());
  }

  const TestGraph& graph() const { return graph_; }

 private:
  using Binary = op::Binary::Kind;

  int64_t RandomInt(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[engine_() % choices.size()];
  }
  int64_t RandomLength() { return Pick({1, 2, 3, 5, 6, 7, 8, 9, 13, 14, 15, 17}); }
  int64_t RandomChannels() {
    return Pick({1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 80});
  }
  int RandomAxis() { return Pick({0, 1, 2, 3, 3, 3}); }

  Axes RandomAxes() {
    Axes axes;
    const int64_t bits = RandomInt(1, 15);
    for (int axis = 0; axis < 4; ++axis) {
      if ((bits >> axis) % 2 == 1) axes.push_back(axis);
    }
    return axes;
  }

  op::Window RandomWindow(Value x) {
    op::Window window;
    const bool is_3x3 = RandomInt(0, 2) == 0;
    for (const int axis : {1, 2}) {
      op::WindowAxis window_axis{3, 1, 1};
      if (!is_3x3)
        window_axis = {Pick({1, 1, 2, 3, 3, 5, 7}), Pick({1, 1, 2, 3}), Pick({1, 1, 1, 2})};
      window_axis.before = RandomInt(0, window_axis.size / 2);
      window_axis.after = Max(RandomInt(0, window_axis.size / 2),
                              window_axis.span() - x.dims()[axis] - window_axis.before);
      window.push_back(window_axis);
    }
    return window;
  }

  Value AddConv(Value x) {
    const int64_t channels = x.dims()[3].number();
    auto groups = Pick<int64_t>({1, 1, 1, 2, 4, channels, channels});
    if (channels % groups != 0) groups = 1;
    const int64_t outputs =
        groups == 1 ? RandomChannels() : groups * Pick<int64_t>({1, 1, 2, channels / groups});
    return graph_.Conv(x, outputs, RandomWindow(x), groups);
  }

  /// Returns an earlier value of the shape of `x`, or else a new one that broadcasts to it.
  Value PickOperand(Value x) {
    for (const Value other : values_) {
      if (other.dims() == x.dims() && RandomInt(0, 1) == 0) return other;
    }
    Shape shape = ToShape(x.dims());
    for (int64_t& length : shape) length = RandomInt(0, 2) == 0 ? 1 : length;
    return RandomInt(0, 1) == 0 ? graph_.RandomConstant(shape) : graph_.Input(shape);
  }

  Value AddElementwise(Value x) {
    using enum op::Unary::Kind;
    for (int64_t count = RandomInt(1, 4); count > 0; --count) {
      const int64_t choice = RandomInt(0, 5);
      if (choice == 0) {
        x = graph_->Add(op::Clamp{Pick({0.0F, -1.0F}), 6}, {x});
      } else if (choice == 1) {
        x = graph_->Unary(
            Pick({kAbs, kTanh, kSigmoid, kSilu, kHardSwish, kGelu, kGeluTanh, kSoftplus}), x);
      } else {
        const Value other = PickOperand(x);
        const Binary kind = Pick({Binary::kAdd, Binary::kAdd, Binary::kMul, Binary::kMul,
                                  Binary::kMax, Binary::kMin, Binary::kPRelu});
        x = choice == 2 ? graph_->Binary(kind, other, x) : graph_->Binary(kind, x, other);
      }
      if (RandomInt(0, 3) == 0) values_.push_back(x);
    }
    return x;
  }

  Value AddView(Value x) {
    const int axis = RandomAxis();
    const int64_t length = x.dims()[axis].number();
    Axes order = {0, 1, 2, 3};
    std::shuffle(order.begin(), order.end(), engine_);
    switch (RandomInt(0, 4)) {
      case 0:
        return graph_->Transpose(x, order);
      case 1:
        return graph_->Reshape(x, op::Transpose{order}.Apply(x.dims()));
      case 2: {
        const int64_t step = Pick({1, 1, 2, -1});
        const int64_t start = RandomInt(0, length - 1);
        return graph_->Slice(x, axis, start, step < 0 ? start + 1 : CeilDiv(length - start, step),
                             step);
      }
      case 3:
        return graph_->Add(op::Broadcast{ToDims(Shape(4, 1))}, {x});
      default:
        return graph_->Add(op::Concat{axis}, {AddElementwise(x), x, Pick({x, AddElementwise(x)})});
    }
  }

  Value AddResample(Value x) {
    const int axis = RandomAxis();
    if (RandomInt(0, 2) == 0) {
      using enum op::Resize::Filter;
      return graph_->Add(op::Resize{axis, RandomLength(), 0, Pick({kFloor, kLinear, kCubic})}, {x});
    }
    if (RandomInt(0, 3) == 0) {
      const Tensor indices = Tensor::Of<int64_t>({3}, {-1, 0, x.dims()[axis].number() / 2});
      return graph_->Add(op::Gather{axis}, {x, graph_->Constant(indices)});
    }
    using enum op::Pad::Mode;
    op::Pad pad{Dims(4), Dims(4), Pick({kConstant, kConstant, kEdge, kReflect, kWrap}), 0.5};
    for (const int padded : RandomAxes()) {
      pad.before[padded] = RandomInt(-1, 2);
      pad.after[padded] = RandomInt(1, 2);
    }
    return graph_->Add(pad, {x});
  }

  Value AddReduction(Value x) {
    using Reduce = op::Reduce::Kind;
    using Pool = op::Pool::Kind;
    switch (RandomInt(0, 5)) {
      case 0: {
        // The few reduced values may all be near zero, where the relative error is large.
        const op::Reduce reduce{Pick({Reduce::kMean, Reduce::kMax, Reduce::kMin}), RandomAxes()};
        return graph_->Binary(Binary::kAdd, graph_->Add(reduce, {AddElementwise(x)}), x);
      }
      case 1:
        return graph_->Add(op::Softmax{RandomAxis(), RandomInt(0, 1) == 0}, {x});
      case 2:
        // A large epsilon keeps nearly constant rows from magnifying rounding errors.
        return AddElementwise(graph_->Add(op::Normalize{Pick({Axes{3}, RandomAxes()}), 0.1F}, {x}));
      case 3:
        return graph_->Add(op::Lrn{Pick({2, 3, 5}), 0.1F, Pick({0.75F, 0.6F}), 1}, {x});
      default:
        return graph_->Add(
            op::Pool{Pick({Pool::kMean, Pool::kPaddedMean}), RandomWindow(x), RandomInt(0, 1) == 0},
            {x});
    }
  }

  Value AddMatMul(Value x) {
    const Shape shape = ToShape(x.dims());
    if (RandomInt(0, 1) == 0) {
      return graph_->Add(
          op::MatMul{},
          {x, graph_.Input({Pick<int64_t>({1, shape[0]}), shape[1], shape[3], RandomChannels()})});
    }
    const int64_t keys = RandomChannels();
    std::vector operands = {graph_->Unary(op::Unary::Kind::kTanh, x),
                            graph_.Input({shape[0], shape[1], keys, shape[3]}),
                            graph_.Input({shape[0], shape[1], keys, RandomChannels()})};
    if (RandomInt(0, 1) == 0) {
      operands.push_back(graph_.RandomConstant(
          {1, shape[1], Pick<int64_t>({1, shape[2]}), Pick<int64_t>({1, keys})}));
    }
    return graph_->Add(op::Attention{0.2F}, operands);
  }

  Value AddLayer(Value x) {
    switch (RandomInt(0, 10)) {
      case 0:
        return AddConv(x);
      case 1:
      case 2:
        return AddElementwise(AddConv(x));
      case 3:
        return AddElementwise(graph_.Dense(x, Pick({RandomChannels(), x.dims()[3].number()})));
      case 4:
        return AddElementwise(x);
      case 5:
      case 6:
        return AddView(x);
      case 7:
        return AddResample(x);
      case 8:
      case 9:
        return AddReduction(x);
      default:
        return AddMatMul(x);
    }
  }

  TestGraph graph_;
  std::mt19937_64 engine_;
  std::vector<Value> values_;
};

/// The documented f32 tolerance. Each of eight layers adds error, and may amplify earlier error.
inline constexpr double kModelTolerance = 1e-4;

/// Returns CATAMOUNT_RANDOM_GRAPHS, or else `default_count`.
inline int GetRandomGraphCount(int default_count) {
  const char* count = std::getenv("CATAMOUNT_RANDOM_GRAPHS");
  return count != nullptr ? std::stoi(count) : default_count;
}

}  // namespace catamount::testing
