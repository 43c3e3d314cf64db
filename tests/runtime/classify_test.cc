#include <png.h>

#include <cmath>
#include <limits>

#include "graphs.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::FloatEq;
using ::testing::IsNan;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Graph MakeReshapeGraph(const Dims& from, const Dims& to) {
  Graph graph;
  Builder b(graph);
  b.Output("y", b.Reshape(b.Input("x", MakeFloatType(from)), to));
  return graph;
}

std::vector<Prediction> RankScores(const std::vector<float>& scores, Activation activation,
                                   int top) {
  const int64_t count = std::ssize(scores);
  const Model model =
      MakeModel(MakeArtifact(MakeReshapeGraph({1, count}, {1, count}), {.activation = activation}));
  return model.Rank(Tensor::Of({1, count}, scores), top).at(0);
}

/// Returns a one-pixel PNG in which only `channel` is non-zero.
std::vector<std::byte> EncodePixel(size_t channel) {
  std::array<uint8_t, 3> colour = {};
  colour[channel] = 200;
  png_image image = {
      .version = PNG_IMAGE_VERSION, .width = 1, .height = 1, .format = PNG_FORMAT_RGB};
  std::vector<std::byte> file(256);
  png_alloc_size_t size = file.size();
  EXPECT_TRUE(png_image_write_to_memory(&image, file.data(), &size, 0, colour.data(), 0, nullptr));
  file.resize(size);
  return file;
}

TEST(Classify, RecognisesTheShapesOfScores) {
  const Dim n = Dim::Symbol("n");
  const auto classes = [](const Dims& from, const Dims& to) {
    return GetClassCount(MakeReshapeGraph(from, to)).value_or(0);
  };
  EXPECT_EQ(classes({n, 3, 2, 2}, {n, 12}), 12);
  EXPECT_EQ(classes({n, 3, 2, 2}, {n, 12, 1, 1}), 12);
  EXPECT_EQ(classes({4, 3, 2, 2}, {4, 1, 1, 12}), 12);
  EXPECT_EQ(classes({3, 2, 2}, {1, 12}), 12);
  EXPECT_EQ(classes({1, 3, 2, 2}, {12}), 12);
  EXPECT_EQ(classes({3, 1, 1}, {3}), 3);
  EXPECT_EQ(classes({n, 1, 1, 1}, {n}), 1);
  EXPECT_EQ(classes({n, 1, 1, 1}, {n, 1}), 1);
  EXPECT_EQ(classes({n, 3, 2, 2}, {n, 3, 4}), 0);
  EXPECT_EQ(classes({1, 3, 2, 2}, {3, 4}), 0);
  EXPECT_EQ(classes({1, n}, {1, n}), 0);
  EXPECT_EQ(classes({5}, {5}), 0);
}

TEST(Classify, AppliesTheActivation) {
  EXPECT_THAT(RankScores({0, std::log(3.0F)}, Activation::kSoftmax, 5),
              ElementsAre(FieldsAre(1, "1", FloatEq(0.75)), FieldsAre(0, "0", FloatEq(0.25))));
  EXPECT_THAT(RankScores({0, -1e4}, Activation::kSigmoid, 2),
              ElementsAre(FieldsAre(0, "0", 0.5), FieldsAre(1, "1", 0)));
  EXPECT_THAT(RankScores({-2, 7, 3}, Activation::kNone, 1), ElementsAre(FieldsAre(1, "1", 7)));
}

TEST(Classify, TiesKeepTheirOrder) {
  EXPECT_THAT(RankScores({1e4, -kInfinity, 1e4}, Activation::kSoftmax, 3),
              ElementsAre(FieldsAre(0, "0", 0.5), FieldsAre(2, "2", 0.5), FieldsAre(1, "1", 0)));
  EXPECT_THAT(RankScores({1, kInfinity}, Activation::kSoftmax, 1),
              ElementsAre(FieldsAre(1, "1", 1)));
}

TEST(Classify, NanRanksFirstAndMakesAWholeSoftmaxNan) {
  EXPECT_THAT(RankScores({1, kNan, kInfinity}, Activation::kSoftmax, 3),
              ElementsAre(FieldsAre(1, "1", IsNan()), FieldsAre(2, "2", IsNan()),
                          FieldsAre(0, "0", IsNan())));
  EXPECT_THAT(RankScores({0, kNan}, Activation::kSigmoid, 2),
              ElementsAre(FieldsAre(1, "1", IsNan()), FieldsAre(0, "0", 0.5)));
  EXPECT_THAT(RankScores({3, 2, kNan}, Activation::kNone, 1),
              ElementsAre(FieldsAre(2, "2", IsNan())));
}

TEST(Classify, TakesAListOfAnyLengthWhateverTheBatchSize) {
  const std::vector<std::string> labels = {"red", "green", "blue"};
  const std::array files = {EncodePixel(0), EncodePixel(1), EncodePixel(2)};
  std::vector<ImageSource> images(19);
  for (size_t i = 0; i < images.size(); ++i) images[i] = std::span(files[i % 3]);

  const Dim n = Dim::Symbol("n");
  const Dim h = Dim::Symbol("h");
  for (const Dims& input : {Dims{n, 3, 2, 2}, {1, 3, 2, 2}, {4, 3, 2, 2}, {n, 3, h, h}}) {
    Graph graph;
    Builder b(graph);
    b.Output("y", b.Add(op::Reduce{op::Reduce::Kind::kMean, {2, 3}},
                        {b.Input("x", MakeFloatType(input))}));
    const Model model =
        MakeModel(MakeArtifact(std::move(graph), {.preprocessing = {{"preset", "raw"}},
                                                  .labels = labels,
                                                  .any_batch = input[0].is_number()}));
    const auto rows = model.Classify(images, 1);
    ASSERT_EQ(rows.size(), images.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      EXPECT_THAT(rows[i], ElementsAre(FieldsAre(i % 3, labels[i % 3], 200)));
    }
    EXPECT_EQ(model.Classify(images[2]).at(0).label, "blue");
    EXPECT_EQ(model.Preprocess(images[0]).tensor.shape()[0], 1);
  }
}

TEST(Classify, ErrorsNameTheCause) {
  const std::vector<std::byte> file = EncodePixel(0);
  const ImageSource image = std::span(file);
  const Model model = MakeModel(MakeArtifact(BuildConvNet(1, 4, 4)));
  EXPECT_THAT([&] { model.Preprocess(image); },
              FailsWith<InputError>("CompileOptions::preprocess"));
  EXPECT_THAT([&] { model.Classify(image); }, FailsWith<InputError>("CompileOptions::preprocess"));
  EXPECT_THAT([&] { model.Rank(MakeNoise({1, 4}), 0); }, FailsWith<InputError>("top"));
  EXPECT_THAT([&] { model.Rank(MakeNoise({4, 2})); }, FailsWith<InputError>("4 scores", "4x2"));
  EXPECT_THAT([&] { MakeModel(MakeArtifact(MakeReshapeGraph({1, 4}, {2, 2}))).Classify(image); },
              FailsWith<InputError>("not a classifier"));
}

TEST(Classify, LabelsOffByOneNameBothCountsAndTheRemedy) {
  const auto make_with_labels = [](int64_t classes, size_t labels) {
    return [=] {
      MakeModel(MakeArtifact(BuildConvNet(1, 3, 3, classes),
                             {.labels = std::vector<std::string>(labels)}));
    };
  };
  EXPECT_THAT(make_with_labels(1001, 1000),
              FailsWith<InputError>("1001 classes", "1000 labels", "background", "add"));
  EXPECT_THAT(make_with_labels(1000, 1001),
              FailsWith<InputError>("1000 classes", "1001 labels", "background", "remove"));
}

}  // namespace
}  // namespace catamount::testing
