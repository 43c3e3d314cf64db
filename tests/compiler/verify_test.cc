#include "catamount/verify.h"

#include "support/errors.h"
#include "support/fake_backend.h"

namespace catamount::testing {
namespace {

class VerifyTest : public ::testing::Test {
 protected:
  /// Verifies two branches of the alternating layers "0" to "7", and their sum "8".
  Verification RunVerification(int64_t batch = 1, double tolerance = 1e-4) {
    Graph graph;
    Builder b(graph);
    std::array<Value, 2> branches;
    branches.fill(b.Input("x", {DType::kFloat32, {1, 8}}));
    b.Output("same", branches[0]);
    for (int i = 0; i < 8; ++i) {
      b.set_name(std::to_string(i));
      branches[i % 2] = b.Binary(op::Binary::Kind::kMul, branches[i % 2], 1.1);
    }
    b.set_name("8");
    b.Output("y", b.Binary(op::Binary::Kind::kAdd, branches[0], branches[1]));
    const Model model = MakeModel(MakeArtifact(std::move(graph), {.any_batch = true}), backend);
    return Verify(model, model.SampleInputs({{"x", {batch, 8}}}), tolerance);
  }

  std::shared_ptr<FakeBackend> backend = std::make_shared<FakeBackend>();
};

TEST_F(VerifyTest, PassesACorrectBackEnd) {
  using ::testing::FieldsAre;
  const Verification verification = RunVerification(3);
  EXPECT_THAT(verification.outputs,
              ::testing::ElementsAre(FieldsAre("same", 0), FieldsAre("y", 0)));
  EXPECT_FALSE(verification.first_difference);
  EXPECT_THAT([&] { RunVerification(1, -1); }, FailsWith<InputError>("tolerance"));
}

TEST_F(VerifyTest, NamesTheIncorrectLayerAtAnyPosition) {
  for (int layer = 0; layer <= 8; ++layer) {
    backend->wrong = std::to_string(layer);
    backend->unsupported = {std::to_string((layer + 4) % 9)};
    const Verification verification = RunVerification(1 + layer % 3);
    ASSERT_TRUE(verification.first_difference);
    EXPECT_EQ(verification.first_difference->name, backend->wrong);
    EXPECT_GT(verification.first_difference->error, 0.1);
    EXPECT_GT(verification.outputs[1].error, 0.1);
  }
  EXPECT_FALSE(RunVerification(1, 100).first_difference);
}

TEST_F(VerifyTest, FindsAnErrorThatOccursOnlyInAFusion) {
  backend->wrong_when_fused = "5";
  EXPECT_EQ(RunVerification().first_difference.value_or(Deviation()).name, "5");
}

}  // namespace
}  // namespace catamount::testing
