// The HTTP protocols, without sockets.
#include <cstring>
#include <random>

#include "harness.h"
#include "server/multipart.h"

namespace catamount::testing {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

server::Request MakeMultipartPost(std::string path,
                                  const std::vector<server::MultipartField>& fields) {
  server::Request request = MakePost(std::move(path), EncodeMultipart(fields));
  request.headers["content-type"] = kMultipartType;
  return request;
}

/// Returns a model whose outputs are x[n, 2] and its negation.
Model MakeEchoModel(DType dtype) {
  Graph graph;
  Builder b(graph);
  const Value x = b.Input("x", {dtype, {Dim::Symbol("n"), 2}});
  b.Output("same", b.Add(op::Reshape{x.dims()}, {x}));
  b.Output("minus", b.Binary(op::Binary::Kind::kMul, b.Cast(x, DType::kFloat32), -1.0));
  return MakeModel(MakeArtifact(std::move(graph)));
}

server::Request MakeInferRequest(const std::string& text, const std::string& binary = {},
                                 std::string_view model = "echo") {
  server::Request request = MakePost(fmt::format("/v2/models/{}/infer", model), text + binary);
  if (!binary.empty()) {
    request.headers["inference-header-content-length"] = std::to_string(text.size());
  }
  return request;
}

/// Returns a body with one input of `fields`, and `extra_members` at the top level.
std::string FormatInferBody(std::string_view fields, std::string_view extra_members = {}) {
  return fmt::format(R"({{"inputs": [{{"name": "x", {}}}]{}}})", fields, extra_members);
}

constexpr std::string_view kTwoBytes =
    R"("datatype": "INT8", "shape": [1, 2], "parameters": {"binary_data_size": 2})";
constexpr std::string_view kTwoNumbers = R"("datatype": "INT8", "shape": [1, 2], "data": [1, 2])";

class Protocols : public ::testing::Test {
 protected:
  Protocols() {
    service.registry().Load("net", model);
    service.registry().Load("echo", MakeEchoModel(DType::kInt8));
    service.registry().SetDefault("net");
  }

  server::Response RoundTrip(server::Request request) {
    return SendRequest(service, std::move(request));
  }

  const Model model = MakeClassifier();
  const std::string image = MakePng(0);
  server::Service service{MakeServiceOptions(2)};
};

TEST_F(Protocols, AcceptsAnImageAsBodyOrMultipartField) {
  const json response = ParseOkResponse(RoundTrip(MakePost("/predict", image)));
  EXPECT_EQ(response["success"], true);
  EXPECT_EQ(response["predictions"], ComputeExpectedPredictions(model, image));
  std::string text = "---------- Prediction 1/1 for raw_input ----------\n";
  for (const Prediction& prediction : model.Classify(std::as_bytes(std::span(image)))) {
    text += fmt::format("{:.4f} \"{}\"\n", prediction.probability, prediction.label);
  }
  EXPECT_EQ(response["response"], text);
  EXPECT_EQ(ParseOkResponse(RoundTrip(
                MakeMultipartPost("/models/net/predict", {{"x", "", "1"}, {"image", "", image}}))),
            response);
}

TEST_F(Protocols, PreservesImageOrder) {
  std::vector<std::string> images(20);
  std::vector<server::MultipartField> fields(images.size());
  json expected;
  for (int i = 0; i < 20; ++i) {
    fields[i] = {"image", "", images[i] = MakePng(i)};
    expected.push_back(ComputeExpectedPredictions(model, images[i], 2));
  }
  server::Request request = MakeMultipartPost("/predict", fields);
  request.query["top"] = "2";
  const json response = ParseOkResponse(RoundTrip(request));
  EXPECT_EQ(response["predictions"], expected);
  EXPECT_THAT(response["response"].get<std::string>(), HasSubstr("Prediction 20/20 for"));
}

TEST_F(Protocols, RejectsInvalidImageRequests) {
  constexpr Status kBadRequest = Status::kBadRequest;
  EXPECT_THAT(RoundTrip(MakePost("/predict")), IsErrorResponse(kBadRequest, "no image"));
  EXPECT_THAT(RoundTrip(MakePost("/predict", "cat.jpg")),
              IsErrorResponse(kBadRequest, "not a JPEG"));
  EXPECT_THAT(RoundTrip(MakePost("/predict", image.substr(0, 99))),
              IsErrorResponse(kBadRequest, "truncated"));
  EXPECT_THAT(RoundTrip(MakeMultipartPost("/predict", {{"file", "", image}})),
              IsErrorResponse(kBadRequest, "only 'file'"));
  EXPECT_THAT(
      RoundTrip(MakeMultipartPost("/predict", {{"image", "", image}, {"image", "b\xff.txt", "x"}})),
      IsErrorResponse(kBadRequest, "image 2 (b\ufffd.txt)"));
  EXPECT_THAT(RoundTrip(MakePost("/models/echo/predict", image)),
              IsErrorResponse(kBadRequest, "preprocess"));
  for (const char* name : {"top", "timeout"}) {
    for (const char* value : {"0", "-1", "nan", "", "2x", "1e99"}) {
      server::Request request = MakePost("/predict", image);
      request.query[name] = value;
      EXPECT_THAT(RoundTrip(request), IsErrorResponse(kBadRequest, name)) << value;
    }
  }
}

TEST_F(Protocols, RejectsInvalidPathsMethodsAndHeaders) {
  EXPECT_THAT(RoundTrip(MakeGet("/nowhere")), IsErrorResponse(Status::kNotFound, "/nowhere"));
  EXPECT_THAT(RoundTrip(MakePost("/models//predict", image)),
              IsErrorResponse(Status::kNotFound, "no route"));
  EXPECT_THAT(RoundTrip(MakePost("/models/cat/predict", image)),
              IsErrorResponse(Status::kNotFound, "no model 'cat'; the server has 'echo', 'net'"));
  EXPECT_THAT(RoundTrip(MakeGet("/v2/models/net/versions/2")),
              IsErrorResponse(Status::kNotFound, "version"));
  EXPECT_THAT(RoundTrip(MakeGet("/predict")),
              IsErrorResponse(Status::kMethodNotAllowed, "accepts POST"));
  EXPECT_THAT(RoundTrip(MakePost("/v2/repository/models/net/unload")),
              IsErrorResponse(Status::kForbidden, "--repository"));
  server::Request request = MakePost("/predict", image);
  request.headers = {{"content-encoding", "gzip"}};
  EXPECT_THAT(RoundTrip(request), IsErrorResponse(Status::kUnsupportedMedia, "gzip"));
}

TEST_F(Protocols, RejectsCrossOriginPosts) {
  const auto post_from = [&](const char* client_address, server::Request::Fields headers) {
    server::Request request = MakePost("/predict", image);
    request.client_address = client_address;
    request.headers = std::move(headers);
    request.headers["host"] = "box:5000";
    return RoundTrip(request);
  };
  const auto is_rejected = IsErrorResponse(Status::kForbidden, "origin");
  EXPECT_THAT(post_from("127.0.0.1:1", {{"sec-fetch-site", "cross-site"}}), is_rejected);
  EXPECT_THAT(post_from("192.0.2.1:1", {{"origin", "http://other:5000"}}), is_rejected);
  EXPECT_THAT(post_from("127.0.0.1:1", {{"origin", "http://box:5000"}}), is_rejected);
  EXPECT_EQ(post_from("192.0.2.1:1", {{"origin", "http://box:5000"}}).status, Status::kOk);
  EXPECT_EQ(
      post_from("127.0.0.1:1", {{"sec-fetch-site", "same-origin"}, {"origin", "https://a"}}).status,
      Status::kOk);
}

TEST_F(Protocols, BracketsInStringsDoNotCountAsNesting) {
  const std::string id = R"(, "id": "\\\")" + std::string(100, '[') + '"';
  EXPECT_EQ(RoundTrip(MakeInferRequest(FormatInferBody(kTwoNumbers, id))).status, Status::kOk);
}

TEST_F(Protocols, TensorsAreFlatNestedOrBinary) {
  const json expected = json::parse(R"({"model_name": "echo", "model_version": "1", "id": "7",
      "outputs": [{"name": "same", "datatype": "INT8", "shape": [1, 2], "data": [1, 2]},
                  {"name": "minus", "datatype": "FP32", "shape": [1, 2], "data": [-1, -2]}]})");
  constexpr std::string_view kId = R"(, "id": "7")";
  constexpr std::string_view kNested = R"("datatype": "INT8", "shape": [1, 2], "data": [[1, 2]])";
  EXPECT_EQ(ParseOkResponse(RoundTrip(MakeInferRequest(FormatInferBody(kTwoNumbers, kId)))),
            expected);
  EXPECT_EQ(ParseOkResponse(RoundTrip(MakeInferRequest(FormatInferBody(kNested, kId)))), expected);
  EXPECT_EQ(ParseOkResponse(RoundTrip(MakeInferRequest(FormatInferBody(kTwoBytes, kId), "\1\2"))),
            expected);

  const server::Response mixed = RoundTrip(MakeInferRequest(FormatInferBody(kTwoNumbers, R"(,
      "parameters": {"binary_data_output": true},
      "outputs": [{"name": "minus", "parameters": {"binary_data": false}}, {"name": "same"}])")));
  const size_t length = std::stoul(mixed.headers.at(0).second);
  EXPECT_EQ(mixed.body.substr(length), "\1\2");
  const json outputs = json::parse(mixed.body.substr(0, length))["outputs"];
  EXPECT_EQ(outputs[0], expected["outputs"][1]);
  EXPECT_EQ(outputs[1]["parameters"]["binary_data_size"], 2);
}

TEST_F(Protocols, RejectsInvalidTensorRequests) {
  const auto make_request = [](std::string_view shape, std::string_view data,
                               const char* type = "INT8") {
    return MakeInferRequest(FormatInferBody(
        fmt::format(R"("datatype": "{}", "shape": {}, "data": {})", type, shape, data)));
  };
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  const std::vector<std::pair<server::Request, std::string>> cases = {
      {MakeInferRequest("{"), "JSON is not valid"},
      {MakeInferRequest("[]"), "JSON object"},
      {MakeInferRequest(deep), "nested more than 32"},
      {MakeInferRequest("{}"), "'inputs' is missing"},
      {MakeInferRequest(R"({"inputs": 1})"), "'inputs' must be an array"},
      {MakeInferRequest(R"({"inputs": [1]})"), "'name' is missing"},
      {MakeInferRequest(R"({"inputs": []})"), "input 'x' is missing"},
      {make_request("[1, 2]", "[1, 2]", "BF16"), "unknown datatype 'BF16'"},
      {make_request("[1, 2]", "[1, 2]", "INT32"), "int8"},
      {make_request("[1, 3]", "[1, 2, 3]"), "input 'x'"},
      {make_request("[1, 2]", "[1]"), "has 2 elements, but the data have 1"},
      {make_request("[1, 2]", "[1, 128]"), "not a valid int8"},
      {make_request("[1, 2]", "[1, 0.5]"), "not a valid int8"},
      {make_request("[1, 2]", "[1, null]"), "null"},
      {make_request("[1, 2]", "[[[1, 2]]]"), "nested deeper"},
      {make_request("[-1, 2]", "[]"), "non-negative"},
      {make_request("[0, 99999999999]", "[]"), "in its nonzero dimensions"},
      {make_request("[4000000000, 2]", "[]"), "but the data have 0"},
      {make_request("[4294967296, 4294967296]", "[]"), "more than"},
      {MakeInferRequest(FormatInferBody(kTwoBytes), "1"), "only 1 bytes"},
      {MakeInferRequest(FormatInferBody(kTwoBytes), "123"), "belong to no input"},
      {MakeInferRequest(
           FormatInferBody(
               R"("datatype": "BOOL", "shape": [1], "parameters": {"binary_data_size": 1})"),
           "\2"),
       "0 or 1"},
      {MakeInferRequest(FormatInferBody(kTwoNumbers, R"(, "outputs": [{"name": "z"}])")),
       "no output 'z'"},
      {MakeInferRequest(
           FormatInferBody(kTwoNumbers, R"(, "outputs": [{"name": "same"}, {"name": "same"}])")),
       "twice"},
      {MakeInferRequest(FormatInferBody(kTwoNumbers, R"(, "parameters": {"sequence_id": 1})")),
       "not supported"},
  };
  for (const auto& [request, message] : cases) {
    EXPECT_THAT(RoundTrip(request), IsErrorResponse(Status::kBadRequest, message));
  }
  server::Request request = MakeInferRequest("{}");
  request.headers["inference-header-content-length"] = "3";
  EXPECT_THAT(RoundTrip(request), IsErrorResponse(Status::kBadRequest, "the body has 2 bytes"));
}

TEST_F(Protocols, MutatedRequestsGet200Or400) {
  const std::vector<server::Request> seeds = {
      MakeMultipartPost("/predict", {{"image", "a.png", image}, {"note", "", "text"}}),
      MakeInferRequest(FormatInferBody(kTwoBytes, R"(, "outputs": [{"name": "same"}], "id": "7")"),
                       "\1\2"),
      MakeInferRequest(FormatInferBody(kTwoNumbers)),
      MakePost("/v2/repository/index", R"({"ready": true})")};
  constexpr std::string_view kSyntaxCharacters = "\"{}[],:;=-.019e\\\r\n\xff";
  std::mt19937 random(1);
  for (int round = 0; round < 4000; ++round) {
    server::Request request = seeds[round % seeds.size()];
    const bool in_header = !request.headers.empty() && random() % 4 == 0;
    std::string& text = in_header ? request.headers.begin()->second : request.body;
    for (int changes = 1 + round % 3; changes > 0 && !text.empty(); --changes) {
      text.replace(random() % text.size(), random() % 3, random() % 2,
                   kSyntaxCharacters[random() % kSyntaxCharacters.size()]);
    }
    const server::Response response = RoundTrip(request);
    if (response.status == Status::kOk) continue;
    ASSERT_THAT(response, IsErrorResponse(Status::kBadRequest, "")) << request.body;
  }
}

TEST_F(Protocols, EveryDocumentedOperationIsServed) {
  const json paths = ParseOkResponse(RoundTrip(MakeGet("/openapi.json")))["paths"];
  EXPECT_EQ(paths.size(), 18);
  for (const auto& item : paths.items()) {
    std::string path = item.key();
    for (const auto& [name, value] : {std::pair("{model}", "net"), std::pair("{version}", "1")}) {
      if (const size_t offset = path.find(name); offset != std::string::npos) {
        path.replace(offset, std::strlen(name), value);
      }
    }
    const Status status =
        RoundTrip(item.value().contains("get") ? MakeGet(path) : MakePost(path)).status;
    EXPECT_THAT(status, ::testing::AnyOf(Status::kOk, Status::kBadRequest, Status::kForbidden));
    EXPECT_THAT(RoundTrip(MakeGet("/metrics")).body, HasSubstr("route=\"" + item.key() + "\""));
  }
}

TEST(HttpBatching, QueuedRequestsShareABatchAndGetTheirOwnResponses) {
  // With a fixed batch size, single rows are padded, so batched outputs are bit-identical.
  const Model model = MakeClassifier({.batch = 8});
  server::ServiceOptions options = MakeServiceOptions(1);
  options.scheduling.batching = DisableTimingLimits();
  server::Service service(options);
  service.registry().Load("net", model);
  ASSERT_THAT(service.registry().GetInfo("net").batch_sizes, ::testing::ElementsAre(8, 4, 2));
  std::vector<std::future<server::Response>> responses(8);
  {
    const GroupBlocker blocker(options.scheduling.groups[0]);
    for (int i = 0; i < 8; ++i) {
      responses[i] = SubmitRequest(service, MakePost("/predict", i == 2 ? "invalid" : MakePng(i)));
    }
  }
  for (int i = 0; i < 8; ++i) {
    const server::Response response = responses[i].get();
    if (i == 2) {
      EXPECT_THAT(response, IsErrorResponse(Status::kBadRequest, "not a JPEG"));
    } else {
      EXPECT_EQ(ParseOkResponse(response)["predictions"],
                ComputeExpectedPredictions(model, MakePng(i)));
    }
  }
  WaitUntil([&] {
    return ParseOkResponse(SendRequest(service, MakeGet("/status")))["models"][0]["merged_runs"] ==
           6;
  });
}

TEST(Access, TokenIsRequiredExceptOnPublicRoutes) {
  server::ServiceOptions options = MakeServiceOptions(1);
  options.token = "secret";
  server::Service service(options);
  for (const char* path : {"/", "/openapi.json", "/v2/health/live", "/v2/health/ready"}) {
    EXPECT_EQ(SendRequest(service, MakeGet(path)).status, Status::kOk);
  }
  for (server::Request request : {MakeGet("/status"), MakeGet("/metrics"), MakeGet("/v2/models/a"),
                                  MakePost("/predict"), MakePost("/v2/repository/index")}) {
    for (const char* header : {"", "secret", "Bearer ", "Bearer secre", "Bearer secretsecret"}) {
      request.headers["authorization"] = header;
      EXPECT_EQ(SendRequest(service, request).status, Status::kUnauthorized) << header;
    }
    request.headers["authorization"] = "bearer secret";
    EXPECT_NE(SendRequest(service, request).status, Status::kUnauthorized);
  }
}

TEST(Access, PixelsAreLimited) {
  server::ServiceOptions options = MakeServiceOptions(1);
  options.max_pixels = 144;
  server::Service service(options);
  service.registry().Load("net", MakeClassifier());
  EXPECT_EQ(SendRequest(service, MakePost("/predict", MakePng(0, 12))).status, Status::kOk);
  // The header is enough, so no pixel has been decoded.
  EXPECT_THAT(SendRequest(service, MakePost("/predict", MakePng(0, 13).substr(0, 80))),
              IsErrorResponse(Status::kBadRequest, "13x13"));
}

TEST(LogAndMetrics, EscapesModelNamesAndPaths) {
  std::vector<std::string> lines;
  server::ServiceOptions options = MakeServiceOptions(1);
  options.log = [&](std::string_view line) { lines.emplace_back(line); };
  server::Service service(options);
  service.registry().Load(R"(a"} 1\)", MakeClassifier());
  SendRequest(service, MakePost("/predict", MakePng(0)));
  SendRequest(service, MakePost("/models/\n\x1b[2J/predict", MakePng(0)));
  ASSERT_EQ(lines.size(), 2);
  EXPECT_EQ(json::parse(lines[0])["model"], R"(a"} 1\)");
  EXPECT_EQ(json::parse(lines[1])["path"], "/models/\n\x1b[2J/predict");
  EXPECT_EQ(EscapeControlCharacters(lines[1]), lines[1]);

  const std::string metrics = SendRequest(service, MakeGet("/metrics")).body;
  EXPECT_THAT(metrics, HasSubstr(R"(total{model="a\"} 1\\",route="/predict",status="200"} 1)"));
  EXPECT_THAT(metrics, HasSubstr(R"({model="",route="/models/{model}/predict",status="404"} 1)"));
}

}  // namespace
}  // namespace catamount::testing
