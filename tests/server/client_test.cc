#include "server/net/client.h"

#include "harness.h"

namespace catamount::testing {
namespace {

TEST(Client, AlternatesMultipartAndPlainBodiesOnOneConnection) {
  RunningServer running(MakeServiceOptions(1));
  const Model model = MakeClassifier();
  running.service.registry().Load("net", model);
  server::Client client(running.listener.url() + "/predict", /*token=*/"");
  for (int i = 0; i < 4; ++i) {
    const std::string image = MakePng(i, /*side=*/200 - 60 * i);
    const server::ClientResponse response = client.Post({image, /*is_multipart=*/i % 2 == 0});
    ASSERT_EQ(response.GetErrorMessage(), "");
    EXPECT_EQ(nlohmann::json::parse(response.body)["predictions"],
              ComputeExpectedPredictions(model, image));
  }
  EXPECT_EQ(client.Post({"", /*is_multipart=*/true}).status, 400);
}

// IsLoopbackUrl only parses, so nothing here opens a connection.
TEST(IsLoopbackUrl, RecognizesEveryNotationOfALoopbackHost) {
  for (const std::string host :
       {"localhost", "LOCALHOST.", "app.localhost", "127.0.0.1", "127.8.9.10", "127.1",
        "2130706433", "0x7f.0.0.1", "0.0.0.0", "[::1]", "[0:0:0:0:0:0:0:1]", "[::]",
        "[::ffff:127.0.0.1]", "user:secret@127.0.0.1"}) {
    EXPECT_TRUE(server::IsLoopbackUrl("http://" + host + ":5000/predict")) << host;
  }
  for (const std::string host : {"example.invalid", "localhost.invalid", "127.0.0.1.invalid",
                                 "localhost@example.invalid", "192.0.2.1", "[2001:db8::1]", ""}) {
    EXPECT_FALSE(server::IsLoopbackUrl("https://" + host + ":5000/localhost")) << host;
  }
}

}  // namespace
}  // namespace catamount::testing
