#include "catamount/resources.h"
#include "harness.h"
#include "server/response_writer.h"

namespace catamount::testing {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

TEST(ResponseWriter, MatchesSerializeJson) {
  using Limits = std::numeric_limits<float>;
  const std::vector<float> floats = {0,     -1,  0.1F,     -1e15F,           -1.2345678e-4F,
                                     1e16F, NAN, INFINITY, Limits::lowest(), Limits::denorm_min()};
  const Tensor tensor = Tensor::Of<float>({std::ssize(floats)}, floats);
  for (const DType dtype : {DType::kFloat16, DType::kFloat32, DType::kFloat64, DType::kInt64,
                            DType::kInt8, DType::kUint8, DType::kBool}) {
    const Tensor converted = tensor.ConvertedTo(dtype);
    server::ResponseWriter writer;
    writer.AppendTensorJson({{"name", "y"}}, converted);
    const server::Json expected = {{"name", "y"}, {"data", server::ValuesToJson(converted)}};
    EXPECT_EQ(nlohmann::json::parse(writer.Build().body).dump(),
              nlohmann::json::parse(server::SerializeJson(expected)).dump());
  }
}

class LimitedServer : public ::testing::Test {
 protected:
  static server::ServiceOptions MakeOptions() {
    server::ServiceOptions options = MakeServiceOptions(1);
    options.scheduling.max_memory = 64 * kMebibyte;  // Gives a budget capacity of 32 MiB.
    return options;
  }

  server::ServiceOptions options = MakeOptions();
  RunningServer running{options};
  server::Service& service = running.service;
};

TEST_F(LimitedServer, FreesALargeArenaAndRejectsOneThatCannotFit) {
  const Model model =
      MakeClassifier({.channels = 64, .has_dynamic_size = true, .subtracts_mean = true});
  service.registry().Load("net", model);
  const std::string image = MakePng(0, 200);
  EXPECT_THAT(SendRequest(service, MakePost("/predict", MakePng(0, 400))),
              IsErrorResponse(Status::kPayloadTooLarge, "memory budget of 32.0 MiB"));
  EXPECT_EQ(ParseOkResponse(SendRequest(service, MakePost("/predict", image)))["predictions"],
            ComputeExpectedPredictions(model, image));
  EXPECT_GT(GetArenaBytes(model), 8 * kMebibyte);
  EXPECT_EQ(GetArenaBytes(model.Replicate(options.scheduling.groups[0])), 0);
}

TEST_F(LimitedServer, RejectsJsonWhoseDocumentCannotFit) {
  service.registry().Load("net", MakeClassifier());
  std::string body = R"({"inputs": [)";
  while (body.size() < kMebibyte) body += "{},";
  EXPECT_THAT(SendRequest(service, MakePost("/v2/models/net/infer", body + "{}]}")),
              IsErrorResponse(Status::kPayloadTooLarge, "the request needs"));
}

TEST_F(LimitedServer, RejectsABodyThatCannotFit) {
  service.registry().Load("net", MakeClassifier());
  RawClient client(running.port());
  EXPECT_THAT(client.RoundTrip(FormatPostRequest("/predict", std::string(17 * kMebibyte, 'x'))),
              IsErrorResponse(Status::kPayloadTooLarge, "the body needs"));
  EXPECT_EQ(client.RoundTrip(FormatPostRequest("/predict", MakePng(0))).status, Status::kOk);
}

TEST_F(LimitedServer, KeepsTheOldModelIfItsReplacementCannotFit) {
  service.registry().Load("net", MakeClassifier());
  EXPECT_THROW(service.registry().Load("net", MakeClassifier({.version = 2, .side = 2048})),
               scheduler::MemoryBudgetError);
  EXPECT_EQ(ParseOkResponse(SendRequest(service, MakePost("/predict", MakePng(0))))["predictions"],
            ComputeExpectedPredictions(MakeClassifier(), MakePng(0)));
}

}  // namespace
}  // namespace catamount::testing
