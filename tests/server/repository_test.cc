// The model repository endpoints, without sockets.
#include <filesystem>
#include <optional>

#include "harness.h"

namespace catamount::testing {
namespace {

class Repository : public ::testing::Test {
 protected:
  Repository() {
    std::filesystem::create_directory(directory / "models");
    options.repository = directory / "models";
    service.emplace(options);
  }

  server::Response SendOperation(std::string_view operation, std::string_view name,
                                 std::string body = {}) {
    return SendRequest(
        *service,
        MakePost(fmt::format("/v2/repository/models/{}/{}", name, operation), std::move(body)));
  }
  std::string GetIndex() {
    return ParseOkResponse(SendRequest(*service, MakePost("/v2/repository/index"))).dump();
  }
  nlohmann::json PredictImage() {
    return ParseOkResponse(SendRequest(*service, MakePost("/predict", image)))["predictions"];
  }

  const TemporaryDirectory directory;
  const std::string image = MakePng(0);
  server::ServiceOptions options = MakeServiceOptions(1);
  std::optional<server::Service> service;
};

TEST_F(Repository, LoadsListsAndUnloads) {
  MakeClassifier().Save(directory / "models/net.catm");
  directory.Write("models/notes.txt", "");
  const std::string unloaded = GetIndex();
  EXPECT_EQ(unloaded,
            R"([{"name":"net","reason":"unloaded","state":"UNAVAILABLE","version":"1"}])");
  EXPECT_EQ(SendOperation("load", "net").status, Status::kOk);
  EXPECT_THAT(GetIndex(), ::testing::HasSubstr("READY"));
  EXPECT_EQ(PredictImage(), ComputeExpectedPredictions(MakeClassifier(), image));
  EXPECT_EQ(SendOperation("unload", "net").status, Status::kOk);
  EXPECT_EQ(GetIndex(), unloaded);
  EXPECT_TRUE(options.scheduling.groups[0].Status().models.empty());
  EXPECT_THAT(SendOperation("unload", "net"), IsErrorResponse(Status::kNotFound, "no model 'net'"));
}

TEST_F(Repository, RejectsPathsOutsideItsDirectory) {
  std::filesystem::create_directory(directory / "models-private");
  MakeClassifier().Save(directory / "models-private/net.catm");
  std::filesystem::create_symlink("../models-private/net.catm", directory / "models/link.catm");
  EXPECT_EQ(GetIndex(), "[]");
  EXPECT_THAT(SendOperation("load", "link"), IsErrorResponse(Status::kNotFound, "link.catm"));
  EXPECT_THAT(SendOperation("load", "../models-private/net"),
              IsErrorResponse(Status::kNotFound, "no route"));
  EXPECT_THAT(SendOperation("load", ".."),
              IsErrorResponse(Status::kBadRequest, "invalid model name"));
  EXPECT_THAT(SendOperation("load", "net", R"({"parameters": {"file:1/model": "AAAA"}})"),
              IsErrorResponse(Status::kBadRequest, "no parameters"));
}

TEST_F(Repository, FailedReloadKeepsTheOldModel) {
  MakeClassifier().Save(directory / "models/net.catm");
  ASSERT_EQ(SendOperation("load", "net").status, Status::kOk);
  directory.Write("models/net.catm", "in place, and shorter");
  EXPECT_THAT(SendOperation("load", "net"), IsErrorResponse(Status::kBadRequest, "net.catm"));
  EXPECT_EQ(PredictImage(), ComputeExpectedPredictions(MakeClassifier(), image));
}

TEST_F(Repository, DamagedWeightsAreRejectedEvenIfNoWarmUpRunReadsThem) {
  const std::filesystem::path path = directory / "models/net.catm";
  MakeClassifier().Save(path);
  ASSERT_EQ(SendOperation("load", "net").status, Status::kOk);
  for (const bool has_dynamic_size : {false, true}) {
    MakeClassifier({.version = 2, .has_dynamic_size = has_dynamic_size}).Save(path);
    std::string contents = ReadFile(path);
    contents.back() ^= 1;
    directory.Write("models/net.catm", contents);
    EXPECT_THAT(SendOperation("load", "net"),
                IsErrorResponse(Status::kBadRequest, "'net': net.catm is damaged"));
    EXPECT_EQ(PredictImage(), ComputeExpectedPredictions(MakeClassifier(), image));
    std::filesystem::remove(path);
  }
}

TEST_F(Repository, UnloadWaitsForAcceptedRequests) {
  service->registry().Load("net", MakeClassifier());
  std::optional<GroupBlocker> blocker(options.scheduling.groups[0]);
  auto response = SubmitRequest(*service, MakePost("/predict", image));
  auto unloaded = SubmitRequest(*service, MakePost("/v2/repository/models/net/unload"));
  WaitUntil([&] { return service->registry().ListModels().empty(); });
  EXPECT_EQ(unloaded.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  blocker.reset();
  EXPECT_EQ(ParseOkResponse(response.get())["predictions"],
            ComputeExpectedPredictions(MakeClassifier(), image));
  EXPECT_EQ(unloaded.get().status, Status::kOk);
}

}  // namespace
}  // namespace catamount::testing
