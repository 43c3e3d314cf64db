#include "server/multipart.h"

#include "harness.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;

constexpr std::string_view kShortBoundaryType = "multipart/form-data; boundary=B";

TEST(Multipart, ParsesPreamblesQuotingAndMixedCase) {
  constexpr std::string_view kType = R"(Multipart/Form-Data; charset=utf-8; Boundary="a;b")";
  constexpr std::string_view kBody =
      "preamble\r\n--a;b \r\n"
      "Content-Type: image/png\r\n"
      "CONTENT-DISPOSITION: form-data; filename=\"x; name=\\\"y\\\".png\"; name=image\r\n\r\n"
      "one\r\n\r\n--a\r\n--a;b\r\n"
      "Content-Disposition: form-data; name=\"empty\"\r\n\r\n"
      "\r\n--a;b--\r\nepilogue";
  EXPECT_TRUE(server::IsMultipart(kType));
  EXPECT_FALSE(server::IsMultipart("image/jpeg"));
  EXPECT_THAT(server::ParseMultipart(kType, kBody),
              ElementsAre(FieldsAre("image", "x; name=\"y\".png", "one\r\n\r\n--a"),
                          FieldsAre("empty", "", "")));
}

TEST(Multipart, RejectsEveryTruncation) {
  const std::string body = "--B\r\nContent-Disposition: form-data; name=a\r\n\r\nxyz\r\n--B--";
  for (size_t size = 0; size < body.size(); ++size) {
    EXPECT_THROW(server::ParseMultipart(kShortBoundaryType, body.substr(0, size)), InputError)
        << size;
  }
}

TEST(Multipart, ErrorsNameTheExceededLimit) {
  EXPECT_THAT([] { server::ParseMultipart("multipart/form-data", "x"); },
              FailsWith<InputError>("boundary"));
  EXPECT_THAT(
      [] {
        server::ParseMultipart(kShortBoundaryType,
                               "--B\r\n" + std::string(5000, 'h') + "\r\n--B--");
      },
      FailsWith<InputError>("blank line"));
  const std::string body = EncodeMultipart(std::vector<server::MultipartField>(257));
  EXPECT_THAT([&] { server::ParseMultipart(kMultipartType, body); },
              FailsWith<InputError>("256 fields"));
}

}  // namespace
}  // namespace catamount::testing
