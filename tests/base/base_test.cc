#include <gmock/gmock.h>

#include <limits>

#include "base/blob.h"
#include "base/check.h"
#include "base/integer.h"
#include "base/option_names.h"
#include "base/text.h"
#include "catamount/tensor.h"
#include "support/errors.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;

std::span<const std::byte> AsBytes(std::string_view text) { return std::as_bytes(std::span(text)); }

TEST(Check, ContextKeepsTheExceptionTypeAndEscapesNewlines) {
  EXPECT_THAT([] { WithErrorContext("node 'a\nb'", [] { Fail<InputError>("got {}", 3); }); },
              FailsWith<InputError>("node 'a\\x0ab': got 3"));
}

TEST(FrontEndText, FormatsAsTheActiveFrontEnd) {
  SetFrontEnd(FrontEnd::kCli);
  EXPECT_EQ(fmt::format("{}", kShapesOption), "--shape");
  SetFrontEnd(FrontEnd::kPython);
  EXPECT_EQ(fmt::format("{}", kShapesOption), "shapes=");
  SetFrontEnd(FrontEnd::kCpp);
  EXPECT_EQ(fmt::format("{}", kShapesOption), "CompileOptions::shapes");
}

TEST(Text, AcceptsOnlyValidUtf8WithoutNul) {
  for (const char* text : {"", "cat", "caf\xc3\xa9", "\xf0\x9f\x90\x88", "\xef\xbf\xbf"}) {
    EXPECT_TRUE(IsUtf8Text(text)) << text;
  }
  // Latin-1, a truncated sequence, an overlong encoding, a surrogate and a value above U+10FFFF.
  for (const char* text : {"caf\xe9", "\xf0\x9f", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    EXPECT_FALSE(IsUtf8Text(text)) << text;
  }
  EXPECT_FALSE(IsUtf8Text(std::string_view("a\0b", 3)));
}

TEST(Integer, FloorDivAndCeilDivRoundNegativeValues) {
  EXPECT_EQ(FloorDiv(-7, 2), -4);
  EXPECT_EQ(FloorDiv(7, 2), 3);
  EXPECT_EQ(CeilDiv(-7, 2), -3);
  EXPECT_EQ(CeilDiv(7, 2), 4);
}

TEST(Text, ParseNumberRequiresTheWholeTextAndRange) {
  EXPECT_EQ(ParseNumber<int>("-12"), -12);
  EXPECT_EQ(ParseNumber("0.5", 0.0, 1.0), 0.5);
  for (const char* text : {"", " 1", "1x", "0", "10", "99999999999"}) {
    EXPECT_FALSE(ParseNumber(text, 1, 9).has_value()) << text;
  }
}

TEST(Tensor, RowsAliasTheSourceTensor) {
  const Tensor tensor = Tensor::Of<float>({3, 2}, {1, 2, 3, 4, 5, 6});
  const Tensor rows = tensor.Rows(1, 3);
  EXPECT_EQ(rows.shape(), (Shape{2, 2}));
  EXPECT_EQ(rows.values<float>().data(), &tensor.values<float>()[2]);
}

TEST(Tensor, ConversionSaturates) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const Tensor bytes = Tensor::Of<float>({4}, {-3, 2.9, 1e9, nan}).ConvertedTo(DType::kUint8);
  const auto values = bytes.values<uint8_t>();
  EXPECT_THAT(std::vector(values.begin(), values.end()), ElementsAre(0, 2, 255, 0));
}

TEST(Tensor, RejectsInvalidShapesAndTypes) {
  EXPECT_THAT([] { Tensor(DType::kFloat32, {1 << 30, 1 << 30}); }, FailsWith("limit"));
  EXPECT_THAT([] { Tensor(DType::kFloat32, {2, -1}); }, FailsWith("negative"));
  EXPECT_THAT([] { Tensor::Of<float>({3}, {1, 2}); }, FailsWith("12 bytes", "got 8"));
  EXPECT_THAT([] { Tensor(DType::kInt8, {1}).values<float>(); }, FailsWith("float32", "int8"));
}

TEST(Blob, VerifiesTheChecksumLazily) {
  const Blob damaged(AsBytes("weighty"), nullptr, ComputeChecksum(AsBytes("weights")), "m.catm");
  EXPECT_EQ(damaged.checksum(), Blob(AsBytes("weights"), nullptr).checksum());
  EXPECT_THAT([&] { damaged.data(); }, FailsWith<ModelError>("m.catm is damaged"));
}

}  // namespace
}  // namespace catamount::testing
