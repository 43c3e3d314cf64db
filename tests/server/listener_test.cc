// Slow, numerous, invalid and disconnecting clients, on loopback sockets.
#include <deque>
#include <optional>

#include "harness.h"

namespace catamount::testing {
namespace {

using server::Seconds;

constexpr Status kNoResponse{0};

class ListenerTest : public ::testing::Test {
 protected:
  void Start() {
    running.emplace(options, limits);
    running->service.registry().Load("net", MakeClassifier());
  }
  RawClient Connect() { return RawClient(running->port()); }
  bool HasRecordedStatus(std::string_view status) {
    const std::string metrics = SendRequest(running->service, MakeGet("/metrics")).body;
    return metrics.find(fmt::format("status=\"{}\"", status)) != std::string::npos;
  }

  const std::string image = MakePng(0);
  const std::string predict = FormatPostRequest("/predict", image);
  server::ServiceOptions options = MakeServiceOptions(1);
  server::ListenerOptions limits;
  std::optional<RunningServer> running;
};

TEST_F(ListenerTest, PipelinedAndChunkedRequestsGetResponsesInOrder) {
  Start();
  RawClient client = Connect();
  const std::string other = MakePng(1);
  client.Send(
      fmt::format("{}POST /predict?top=1 HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
                  "9\r\n{}\r\n{:x}\r\n{}\r\n0\r\n\r\n{}{}",
                  predict, other.substr(0, 9), other.size() - 9, other.substr(9),
                  FormatPostRequest("/nowhere", image), kHealthCheck));
  EXPECT_EQ(ParseOkResponse(client.Receive())["predictions"],
            ComputeExpectedPredictions(MakeClassifier(), image));
  EXPECT_EQ(ParseOkResponse(client.Receive())["predictions"],
            ComputeExpectedPredictions(MakeClassifier(), other, 1));
  EXPECT_EQ(client.Receive().status, Status::kNotFound);
  EXPECT_EQ(ParseOkResponse(client.Receive())["ready"], true);
}

TEST_F(ListenerTest, RejectsABodyOfUnknownLengthImmediately) {
  Start();
  EXPECT_THAT(Connect().RoundTrip("POST /predict HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n"),
              IsErrorResponse(Status::kBadRequest, "Transfer-Encoding 'gzip'"));
}

// The model is blocked until the end, so no earlier response can have waited for it.
TEST_F(ListenerTest, RejectionsAndTimeoutsDoNotWaitForABusyModel) {
  options.scheduling.max_queue_size = 4;
  Start();
  std::deque<RawClient> accepted;
  {
    const GroupBlocker blocker(options.scheduling.groups[0]);
    EXPECT_THAT(Connect().RoundTrip(FormatPostRequest("/predict?timeout=0.02", image)),
                IsErrorResponse(Status::kGatewayTimeout, "deadline"));
    for (int i = 0; i < 4; ++i) accepted.emplace_back(running->port()).Send(predict);
    WaitUntil([&] { return running->CountQueuedRequests() == 4; });
    for (int i = 4; i < 50; ++i) {
      const server::Response response = Connect().RoundTrip(predict);
      ASSERT_THAT(response, IsErrorResponse(Status::kUnavailable, "queue of 'net' is full"));
      EXPECT_THAT(response.headers[0].second, ::testing::HasSubstr("Retry-After: 1"));
    }
    EXPECT_EQ(Connect().RoundTrip(kHealthCheck).status, Status::kOk);
  }
  for (RawClient& client : accepted) EXPECT_EQ(client.Receive().status, Status::kOk);
  EXPECT_EQ(running->service.registry().ListModels()[0].stats.dispatched_items, 4);
}

TEST_F(ListenerTest, DisconnectCancelsAQueuedRequest) {
  options.scheduling.max_queue_size = 1;
  Start();
  RawClient next_client = Connect();
  {
    const GroupBlocker blocker(options.scheduling.groups[0]);
    {
      RawClient disconnecting = Connect();
      disconnecting.Send(predict);
      WaitUntil([&] { return running->CountQueuedRequests() == 1; });
    }
    WaitUntil([&] { return HasRecordedStatus("499"); });
    next_client.Send(predict);
    WaitUntil([&] { return running->CountQueuedRequests() == 1; });
  }
  EXPECT_EQ(next_client.Receive().status, Status::kOk);
  EXPECT_EQ(running->service.registry().ListModels()[0].stats.dispatched_items, 1);
}

TEST_F(ListenerTest, SlowClientsCannotExtendTheTimeout) {
  limits.client_timeout = Seconds(0.3);
  Start();
  RawClient silent = Connect();
  RawClient stalled = Connect();
  stalled.Send(predict.substr(0, predict.size() - 1));
  for (const std::string& start :
       {std::string("GET /"), FormatPostHeaders("/predict", 1'000'000)}) {
    RawClient trickling = Connect();
    trickling.Send(start);
    WaitUntil([&] { return !trickling.Send("x"); });
  }
  EXPECT_EQ(silent.Receive().status, kNoResponse);
  EXPECT_THAT(stalled.Receive(), IsErrorResponse(Status::kRequestTimeout, "0.3 s"));
}

TEST_F(ListenerTest, LimitsBodyAndHeaderSize) {
  options.max_body_bytes = 1000;
  Start();
  const auto too_large = IsErrorResponse(Status::kPayloadTooLarge, "1000 bytes");
  RawClient client = Connect();
  EXPECT_THAT(client.RoundTrip(FormatPostRequest("/predict", std::string(3'000'000, 'x'))),
              too_large);
  EXPECT_EQ(client.RoundTrip(predict).status, Status::kOk);
  EXPECT_THAT(Connect().RoundTrip(FormatPostHeaders("/predict", 1001, "Expect: 100-continue\r\n")),
              too_large);
  EXPECT_THAT(Connect().RoundTrip(FormatPostHeaders("/predict", size_t{1} << 60)), too_large);
  EXPECT_THAT(
      Connect().RoundTrip("POST /predict HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3e9\r\n" +
                          std::string(1001, 'x') + "\r\n0\r\n\r\n"),
      too_large);
  EXPECT_THAT(Connect().RoundTrip(
                  FormatPostHeaders("/predict", 0, "A: " + std::string(20'000, 'x') + "\r\n")),
              IsErrorResponse(Status::kHeadersTooLarge, "16384"));
}

TEST_F(ListenerTest, LimitsTotalBufferedBytes) {
  limits.max_buffered_bytes = image.size() * 3 / 2;
  Start();
  RawClient first = Connect();
  {
    const GroupBlocker blocker(options.scheduling.groups[0]);
    first.Send(predict);
    WaitUntil([&] { return running->CountQueuedRequests() == 1; });
    EXPECT_THAT(Connect().RoundTrip(predict), IsErrorResponse(Status::kUnavailable, "buffers"));
  }
  EXPECT_EQ(first.Receive().status, Status::kOk);
  EXPECT_EQ(first.RoundTrip(predict).status, Status::kOk);
}

TEST_F(ListenerTest, ConnectionLimitEvictsIdleButNotWaitingConnections) {
  limits.max_connections = 1;
  Start();
  RawClient first = Connect();
  {
    const GroupBlocker blocker(options.scheduling.groups[0]);
    first.Send(predict);
    WaitUntil([&] { return running->CountQueuedRequests() == 1; });
    for (int i = 0; i < 3; ++i) {
      EXPECT_THAT(Connect().Receive(), IsErrorResponse(Status::kUnavailable, "1 connections"));
    }
  }
  EXPECT_EQ(first.Receive().status, Status::kOk);
  WaitUntil([&] { return Connect().RoundTrip(kHealthCheck).status == Status::kOk; });
  EXPECT_EQ(first.Receive().status, kNoResponse);
}

TEST_F(ListenerTest, DrainCompletesInFlightRequests) {
  Start();
  RawClient idle = Connect();
  RawClient waiting = Connect();
  RawClient uploading = Connect();
  {
    const GroupBlocker blocker(options.scheduling.groups[0]);
    waiting.Send(predict);
    ASSERT_EQ(
        uploading.RoundTrip(FormatPostHeaders("/predict", image.size(), "Expect: 100-continue\r\n"))
            .status,
        Status{100});
    WaitUntil([&] { return running->CountQueuedRequests() == 1; });
    running->listener.Drain();
    EXPECT_EQ(idle.Receive().status, kNoResponse);
    EXPECT_THAT([&] { Connect(); }, FailsWith<Error>("refused"));
    EXPECT_EQ(SendRequest(running->service, MakeGet("/v2/health/ready")).status,
              Status::kUnavailable);
    uploading.Send(image);
  }
  for (RawClient* client : {&waiting, &uploading}) {
    const server::Response response = client->Receive();
    EXPECT_EQ(response.status, Status::kOk);
    EXPECT_THAT(response.headers.at(0).second, ::testing::HasSubstr("Connection: close"));
  }
  running->thread.join();
}

}  // namespace
}  // namespace catamount::testing
