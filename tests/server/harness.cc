#include "harness.h"

#include <netinet/in.h>
#include <png.h>
#include <sys/socket.h>

#include <array>

#include "base/numeric.h"

namespace catamount::testing {
namespace {

server::ListenerOptions WithEphemeralPort(server::ListenerOptions options) {
  options.port = 0;
  return options;
}

}  // namespace

Model MakeClassifier(const ClassifierSpec& spec) {
  Graph graph;
  Builder b(graph);
  uint64_t seed = spec.version * 10;
  const auto weights = [&](const Shape& shape) {
    return b.Constant(MakeRandomTensor(DType::kFloat32, shape, ++seed, 0.1F));
  };
  const Dim height = spec.has_dynamic_size ? Dim::Symbol("h") : Dim(spec.side);
  const Dim width = spec.has_dynamic_size ? Dim::Symbol("w") : Dim(spec.side);
  Value x = b.ToChannelsLast(b.Input("x", {DType::kFloat32, {spec.batch, 3, height, width}}));
  for (const int64_t outputs : {spec.channels, kClassCount}) {
    const Value filters = weights({outputs, 3, 3, x.dims()[3].number()});
    x = b.Add(op::Conv{op::Window(2, {.size = 3})}, {x, filters, weights({outputs})});
    if (spec.subtracts_mean && outputs != kClassCount) {
      x = b.Binary(op::Binary::Kind::kSub, x,
                   b.Add(op::Reduce{op::Reduce::Kind::kMean, {1, 2}}, {x}));
    }
  }
  x = b.Add(op::Reduce{op::Reduce::Kind::kMax, {1, 2}}, {x});
  b.Output("y", b.Reshape(x, {spec.batch, kClassCount}));

  Artifact artifact = {.preprocessing = {{"preset", "raw"}, {"scale", "1/255"}},
                       .activation = Activation::kSoftmax,
                       .independent_rows = true,
                       .any_batch = spec.batch.is_number()};
  for (int i = 0; i < kClassCount; ++i)
    artifact.labels.push_back(fmt::format("{}/{}", spec.version, i));
  return MakeModel(MakeArtifact(std::move(graph), artifact), FindBackend("cpu"));
}

std::string MakePng(int seed, int side) {
  const Tensor pixels = MakeRandomTensor(DType::kUint8, {side, side, 3}, seed);
  const auto length = static_cast<png_uint_32>(side);
  png_image image = {
      .version = PNG_IMAGE_VERSION, .width = length, .height = length, .format = PNG_FORMAT_RGB};
  std::string file(2 * pixels.size() + 256, 0);
  png_alloc_size_t size = file.size();
  EXPECT_TRUE(
      png_image_write_to_memory(&image, file.data(), &size, 0, pixels.bytes().data(), 0, nullptr));
  file.resize(size);
  return file;
}

nlohmann::json ComputeExpectedPredictions(const Model& model, const std::string& image, int top) {
  return nlohmann::json::parse(server::SerializeJson(
      server::PredictionsToJson(model.Classify(std::as_bytes(std::span(image)), top))));
}

server::ServiceOptions MakeServiceOptions(int count) {
  return {.scheduling = MakeSchedulerOptions(count)};
}

std::string EncodeMultipart(const std::vector<server::MultipartField>& fields) {
  std::string body;
  for (const auto& [name, file_name, content] : fields) {
    body += fmt::format(
        "--test-boundary\r\nContent-Disposition: form-data; name=\"{}\"; "
        "filename=\"{}\"\r\n\r\n{}\r\n",
        name, file_name, content);
  }
  return body + "--test-boundary--\r\n";
}

server::Request MakeGet(std::string path) { return {.method = "GET", .path = std::move(path)}; }

server::Request MakePost(std::string path, std::string body) {
  return {.method = "POST", .path = std::move(path), .body = std::move(body)};
}

std::future<server::Response> SubmitRequest(server::Service& service, server::Request request) {
  const auto promise = std::make_shared<std::promise<server::Response>>();
  std::future<server::Response> future = promise->get_future();
  service.HandleRequest(service.BeginRequest(
      std::move(request),
      [promise](server::Response response) { promise->set_value(std::move(response)); }));
  return future;
}

server::Response SendRequest(server::Service& service, server::Request request) {
  return SubmitRequest(service, std::move(request)).get();
}

nlohmann::json ParseOkResponse(const server::Response& response) {
  EXPECT_EQ(response.status, Status::kOk) << response.body;
  return nlohmann::json::parse(response.body);
}

RunningServer::RunningServer(server::ServiceOptions options, server::ListenerOptions limits)
    : service(std::move(options)),
      listener(service, WithEphemeralPort(std::move(limits))),
      thread([this] { listener.Run(); }) {}

int RunningServer::port() const {
  return std::stoi(listener.url().substr(listener.url().rfind(':') + 1));
}

RawClient::RawClient(int port) : socket_(socket(AF_INET, SOCK_STREAM, 0), "create a socket") {
  const timeval receive_timeout = {.tv_sec = 60};
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &receive_timeout, sizeof(receive_timeout));
  const sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  CheckSystemCall(
      connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
      "connect");
}

bool RawClient::Send(std::string_view bytes) {
  return send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

bool RawClient::ReadMore() {
  std::array<char, 4096> buffer;
  const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), 0);
  EXPECT_FALSE(count < 0 && errno == EAGAIN) << "timed out waiting for a response or EOF";
  if (count > 0) unread_.append(buffer.data(), count);
  return count > 0;
}

server::Response RawClient::Receive() {
  while (unread_.find("\r\n\r\n") == std::string::npos) {
    if (!ReadMore()) return {.status = Status{0}};
  }
  const std::string header_block = unread_.substr(0, unread_.find("\r\n\r\n") + 4);
  constexpr std::string_view kLength = "Content-Length: ";
  const size_t offset = header_block.find(kLength);
  const size_t length =
      offset == std::string::npos ? 0 : std::stoul(header_block.substr(offset + kLength.size()));
  while (unread_.size() < header_block.size() + length) {
    if (!ReadMore()) return {.status = Status{0}};
  }
  server::Response response = {
      .status = Status{std::stoi(header_block.substr(header_block.find(' ')))},
      .body = unread_.substr(header_block.size(), length),
      .headers = {{"raw", header_block}}};
  unread_.erase(0, header_block.size() + length);
  return response;
}

std::string FormatPostHeaders(std::string_view path, size_t length, std::string_view headers) {
  return fmt::format("POST {} HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n{}\r\n", path, length,
                     headers);
}

std::string FormatPostRequest(std::string_view path, std::string_view body) {
  return FormatPostHeaders(path, body.size()) + std::string(body);
}

}  // namespace catamount::testing
