#include "graph/dim.h"

#include <gmock/gmock.h>

#include <random>

#include "base/integer.h"
#include "support/errors.h"

namespace catamount::testing {
namespace {

class DimTest : public ::testing::Test {
 protected:
  Dim n_ = Dim::Symbol("n");
  Dim h_ = Dim::Symbol("h");
  Dim w_ = Dim::Symbol("w");
};

TEST_F(DimTest, ProductsDivideExactly) {
  const Dim rows = FloorDiv(h_, 2) + 1;
  EXPECT_EQ(FloorDiv(n_ * 64 * rows * (w_ - 2), n_ * rows), 64 * w_ - 128);
}

TEST_F(DimTest, StridedLayersYieldASingleQuotient) {
  Dim length = h_;
  for (int layer = 0; layer < 5; ++layer) length = FloorDiv(length + 2 - 3, 2) + 1;
  EXPECT_EQ(ToString(length), "((h+31)/32)");
}

TEST_F(DimTest, SamePaddingCancels) {
  const Dim total = Max((CeilDiv(h_, 2) - 1) * 2 + 3 - h_, 0);
  EXPECT_EQ(FloorDiv(h_ + total - 3, 2) + 1, CeilDiv(h_, 2));
}

TEST_F(DimTest, BoundsSimplifyMinAndMax) {
  EXPECT_EQ(Max(n_, 1), n_);
  EXPECT_EQ(Min(n_, 1), 1);
  EXPECT_EQ(Max(Max(h_, w_), w_), Max(w_, h_));
  EXPECT_FALSE(Min(Dim::Symbol("count", 0), 1).is_number());
}

TEST_F(DimTest, ErrorsNameTheRemedy) {
  EXPECT_THAT([&] { (h_ + 1).number(); }, FailsWith("'h+1'", "CompileOptions::shapes"));
  EXPECT_THAT([&] { return h_ * (int64_t{1} << 62) * 4; }, FailsWith("overflows"));
  EXPECT_THAT([&] { return FloorDiv(h_, 0); }, FailsWith("zero"));
}

TEST_F(DimTest, DividesExactlyByNegativeSizes) {
  EXPECT_EQ(FloorDiv(h_ * w_ * 6, w_ * -2), h_ * -3);
  EXPECT_THAT([&] { return FloorDiv(h_ * INT64_MIN, -h_); }, FailsWith("overflows"));
}

TEST_F(DimTest, RandomExpressionsKeepTheirValueAndBounds) {
  std::mt19937 engine(1);
  const auto random_int = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(engine);
  };
  for (int iteration = 0; iteration < 500; ++iteration) {
    const int64_t h = random_int(1, 40);
    const int64_t w = random_int(1, 40);
    std::vector<std::pair<Dim, int64_t>> pool = {{h_, h}, {w_, w}, {-3, -3}, {2, 2}, {6, 6}};
    for (int step = 0; step < 7; ++step) {
      const auto [a, x] = pool[pool.size() - random_int(1, 4)];
      const auto [b, y] = pool[random_int(0, static_cast<int>(pool.size()) - 1)];
      const int choice = random_int(0, y == 0 ? 4 : 8);
      if (choice == 0) pool.emplace_back(a + b, x + y);
      if (choice == 1) pool.emplace_back(a - b, x - y);
      if (choice == 2) pool.emplace_back(a * b, x * y);
      if (choice == 3) pool.emplace_back(Max(a, b), std::max(x, y));
      if (choice == 4) pool.emplace_back(Min(a, b), std::min(x, y));
      if (choice == 5) pool.emplace_back(CeilDiv(a, b), CeilDiv(x, y));
      if (choice > 5) pool.emplace_back(FloorDiv(a, b), FloorDiv(x, y));
      const auto& [dim, value] = pool.back();
      ASSERT_EQ(dim.Substitute({{"h", h}, {"w", w}}).number(), value) << ToString(dim);
      ASSERT_LE(dim.GetLowerBound(), value) << ToString(dim);
      ASSERT_GE(dim.GetUpperBound(), value) << ToString(dim);
    }
  }
}

}  // namespace
}  // namespace catamount::testing
