#include <array>
#include <thread>

#include "graphs.h"

namespace catamount::testing::sharing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class SharingTest : public ::testing::Test {
 protected:
  std::shared_ptr<FakeBackend> backend = std::make_shared<FakeBackend>();
  Model model = MakeModel(MakeArtifact(BuildConvNet(1, 8, 8)), backend);
  Tensor x = MakeNoise({1, 3, 8, 8});
};

TEST_F(SharingTest, FutureReturnsTheOutputsOrTheError) {
  auto valid = model.Submit({{"x", x}});
  auto invalid = model.Submit({{"x", MakeNoise({2})}});
  ExpectSame(valid.get(), model.Run(x));
  EXPECT_THROW(invalid.get(), InputError);
  EXPECT_THAT([&] { model.Submit({}); }, FailsWith<InputError>("'x' is missing"));
}

TEST_F(SharingTest, DroppedModelFinishesItsRunsAndLeavesItsGroup) {
  const CoreGroup group = CoreGroup::Unpinned(1);
  std::future<std::vector<Tensor>> future;
  {
    const Model replica = model.Replicate(group);
    future = replica.Submit({{"x", x}});
  }
  ExpectSame(future.get(), model.Run(x));
  EXPECT_THAT(group.Status().models, IsEmpty());
}

TEST_F(SharingTest, PostedTaskRunsTheModelInline) {
  std::vector<Tensor> outputs;
  model.Post([&] { outputs = model.Run(x); });
  model.Stop();
  EXPECT_EQ(model.group().Status().turns, 1);
  EXPECT_THAT([&] { model.Run(x); }, FailsWith<InputError>("'model' is stopped"));
  model.Start();
  ExpectSame(outputs, model.Run(x));
}

TEST_F(SharingTest, ReplicasSharePackedWeightsAndOutliveTheOriginal) {
  const std::vector<Tensor> expected = model.Run(x);
  const int packed = backend->packed_weight_count;
  const Model replica = model.Replicate(CoreGroup::Unpinned(2), "copy");
  ExpectSame(replica.Run(x), expected);
  EXPECT_GT(packed, 0);
  EXPECT_EQ(backend->packed_weight_count, packed);
  EXPECT_EQ(replica.cores(), 2);
  EXPECT_THAT(replica.group().Status().models, ElementsAre("copy"));

  model.Unload();
  EXPECT_EQ(backend->CountLivePlans(), 1);
  ExpectSame(replica.Run(x), expected);
  EXPECT_THAT([&] { model.Run(x); }, FailsWith<InputError>("unloaded"));
  EXPECT_THAT([&] { model.Replicate(replica.group()); }, FailsWith<InputError>("unloaded"));
}

TEST_F(SharingTest, ReplicasLoadAndUnloadDuringConcurrentRuns) {
  const Model original = MakeModel(MakeArtifact(BuildConvNet(1, 8, 8)), FindBackend("cpu"));
  const std::vector<Tensor> expected = original.Run(x);
  const std::array groups = {original.group(), CoreGroup::Unpinned(2)};
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 40; ++i) {
        const Model replica = original.Replicate(groups[i % 2]);
        auto future = replica.Submit({{"x", x}});
        ExpectSame(original.Run(x), expected);
        replica.Unload();
        ExpectSame(future.get(), expected, 1e-6);
      }
    });
  }
  threads.clear();
  EXPECT_THAT(original.group().Status().models, ElementsAre("model"));
}

}  // namespace
}  // namespace catamount::testing::sharing
