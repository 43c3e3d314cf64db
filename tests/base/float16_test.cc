#include "base/float16.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

namespace catamount::testing {
namespace {

TEST(Float16, EveryValueSurvivesARoundTrip) {
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const float value = Float16{static_cast<uint16_t>(bits)}.ToFloat();
    const bool is_nan = (bits & 0x7FFF) > 0x7C00;
    ASSERT_EQ(std::isnan(value), is_nan) << bits;
    ASSERT_TRUE(is_nan || Float16::FromFloat(value).bits == bits) << bits;
  }
}

TEST(Float16, RoundsToNearestWithTiesToEven) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  EXPECT_EQ(RoundToFloat16(2049), 2048);
  EXPECT_EQ(RoundToFloat16(2051), 2052);
  EXPECT_EQ(RoundToFloat16(65519), 65504);
  EXPECT_EQ(RoundToFloat16(-65520), -kInfinity);
  EXPECT_EQ(RoundToFloat16(0x1p-25F), 0);
  EXPECT_EQ(RoundToFloat16(0x1.8p-25F), 0x1p-24F);

  EXPECT_EQ(RoundToBfloat16(257), 256);
  EXPECT_EQ(RoundToBfloat16(-259), -260);
  EXPECT_EQ(RoundToBfloat16(std::numeric_limits<float>::max()), kInfinity);
  EXPECT_TRUE(std::isnan(RoundToBfloat16(std::bit_cast<float>(0x7FFFFFFFU))));
}

TEST(Float16, TensorsConvertToAndFromOtherTypes) {
  const Tensor halves = Tensor::Of<int32_t>({3}, {-3, 2049, 70000}).ConvertedTo(DType::kFloat16);
  EXPECT_EQ(halves.bytes().size(), 6);
  EXPECT_EQ(halves.values<Float16>()[0].bits, 0xC200);
  const Tensor integers = halves.ConvertedTo(DType::kUint16);
  EXPECT_THAT(integers.values<uint16_t>(), ::testing::ElementsAre(0, 2048, 65535));
}

}  // namespace
}  // namespace catamount::testing
