#include <cstring>

#include "graphs.h"
#include "runtime/stored_plans.h"
#include "support/files.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Backends = std::vector<std::shared_ptr<const Backend>>;

std::string AsString(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

ArtifactHeader ReadHeader(const std::string& file) {
  ArtifactHeader header;
  std::memcpy(&header, file.data(), sizeof(header));
  return header;
}

/// Returns `file` with the index checksum recomputed.
std::string UpdateChecksum(std::string file) {
  ArtifactHeader header = ReadHeader(file);
  header.index_checksum =
      ComputeChecksum(std::as_bytes(std::span(file).subspan(sizeof(header), header.index_size)));
  std::memcpy(file.data(), &header, sizeof(header));
  return file;
}

std::string ReplaceText(std::string file, const std::string& old_text,
                        const std::string& new_text) {
  return file.replace(file.find(old_text), new_text.size(), new_text);
}

class ArtifactTest : public ::testing::Test {
 protected:
  std::string SaveAndRead(const Artifact& artifact) {
    MakeModel(artifact).Save(path);
    return ReadFile(path);
  }

  /// Writes `graph` with a plan for the fake back end, and returns the file's contents.
  std::string SaveWithFakePlan(const Graph& graph) {
    const auto plans = MakeStoredPlans(graph, Backends{std::make_shared<FakeBackend>()});
    WriteArtifact(MakeArtifact(graph.Clone(), {.plans = plans}), path);
    return ReadFile(path);
  }

  std::filesystem::path WriteOtherFile(const std::string& file) {
    std::filesystem::remove(directory / "other.catm");  // Overwriting would flush to disk.
    return directory.Write("other.catm", file);
  }

  auto MakeLoader(const std::string& file) {
    return [this, file] { Load(WriteOtherFile(file), {.cores = 1}); };
  }

  TemporaryDirectory directory;
  const std::filesystem::path path = directory / "model.catm";
  const Tensor x = MakeNoise({1, 3, 5, 5});
  const Dim n = Dim::Symbol("n");
  const Dim h = Dim::Symbol("h");
};

TEST_F(ArtifactTest, EveryOperatorRoundTrips) {
  const Graph graph = BuildEveryOperatorGraph();
  std::set<size_t> kinds;
  for (const Node& node : graph.nodes()) kinds.insert(node.op().index());
  EXPECT_EQ(kinds.size(), kOpCount) << "EveryOperator lacks a kind";

  const std::string file = SaveAndRead(MakeArtifact(graph.Clone(), {.targets = {"reference"}}));
  const Model loaded = Load(path, {.operators = GetTestCustomOperators()});
  EXPECT_EQ(loaded.Describe().target, "reference");
  const auto lines = [](const Graph& source) {
    std::multiset<std::string> all;
    for (const Node& node : source.nodes()) {
      all.insert(fmt::format("{} {} {} {}", node.name(), GetName(node.op()),
                             FormatAttributes(node.op()),
                             node.types().empty() ? "" : ToString(node.types()[0])));
    }
    return all;
  };
  EXPECT_EQ(lines(loaded.impl().graph()), lines(graph));
  for (int seed = 1; seed < 7; ++seed)
    ExpectComputes(loaded, graph, MakeNoise({2, seed, 6, 4}, seed));
  loaded.Save(path);
  EXPECT_TRUE(ReadFile(path) == file);
}

TEST_F(ArtifactTest, KeepsTheOrderOfInputsAndOutputs) {
  Graph graph;
  const Value first = Builder(graph).Input("first", MakeFloatType({1}));
  Builder(graph).Output("a", first);
  Builder front(graph, first.node());
  front.Output("b", front.Input("second", MakeFloatType({2})));
  SaveAndRead(MakeArtifact(std::move(graph)));
  const Model loaded = Load(path);
  EXPECT_EQ(loaded.inputs()[0].name, "first");
  EXPECT_EQ(loaded.outputs()[0].name, "a");
}

TEST_F(ArtifactTest, KeepsTheOptions) {
  const std::vector<std::string> labels = {"ant", "b\303\251e", std::string("c\0t", 3), ""};
  const Model model =
      MakeModel(MakeArtifact(BuildConvNet(1, 8, 8), {.preprocessing = {{"preset", "caffe"}},
                                                     .labels = labels,
                                                     .activation = Activation::kSigmoid,
                                                     .any_batch = true,
                                                     .saves_plans = false}));
  model.Save(path);
  const Model loaded = Load(path, {.cores = 3});
  const Description description = loaded.Describe();
  EXPECT_EQ(loaded.cores(), 3);
  EXPECT_EQ(loaded.impl().artifact().labels, labels);
  EXPECT_EQ(description.preprocessing, model.Describe().preprocessing);
  EXPECT_EQ(description.preprocessing.at("channels"), "bgr");
  EXPECT_EQ(description.activation, "sigmoid");
  EXPECT_TRUE(description.any_batch);
  EXPECT_THAT(description.stored_plans, ElementsAre());
  EXPECT_EQ(description.weight_bytes, 4 * (4 * 27 + 4));
}

TEST_F(ArtifactTest, SavingIsDeterministicAndWorksInPlace) {
  const Graph graph = BuildConvNet(n, h, h);
  const std::string file = SaveAndRead(MakeArtifact(graph.Clone()));
  const Model loaded = Load(path);
  ExpectComputes(loaded, graph, MakeNoise({3, 3, 9, 9}), 1e-5);
  loaded.Save(path);
  EXPECT_TRUE(ReadFile(path) == file);
  ExpectComputes(loaded, graph, x, 1e-5);
}

TEST_F(ArtifactTest, TheFileDoesNotGrowWithTheImage) {
  const size_t small = SaveAndRead(MakeArtifact(BuildConvNet(1, 224, 224, 64))).size();
  EXPECT_EQ(SaveAndRead(MakeArtifact(BuildConvNet(1, 1080, 1920, 64))).size(), small);
}

TEST_F(ArtifactTest, WeightsAreAlignedAndStoredOnce) {
  Graph graph;
  Builder b(graph);
  for (const int64_t size : {3, 2000, 0, 5, 2000, 1024}) {
    b.Output(fmt::format("y{}", graph.outputs().size()), b.Constant(MakeNoise({size}, size)));
  }
  const std::string file = SaveAndRead(MakeArtifact(graph.Clone()));
  for (const auto& [size, alignment] : {std::pair{3, 64}, {5, 64}, {1024, 4096}, {2000, 4096}}) {
    const std::string bytes = AsString(MakeNoise({size}, size).bytes());
    EXPECT_EQ(file.find(bytes) % alignment, 0);
    EXPECT_EQ(file.find(bytes), file.rfind(bytes));
  }
  ExpectSame(Load(path).Run(NamedTensors()), Interpret(graph, {}));
}

TEST_F(ArtifactTest, AStoredPlanAvoidsReadingTheGraphsWeights) {
  const Graph graph = BuildConvNet(n, h, h);
  const std::string weights = AsString(MakeNoise({4, 3, 3, 3}, 1).bytes());
  const auto damaged =
      directory.Write("damaged.catm", ReplaceText(SaveWithFakePlan(graph), weights, "oops"));

  const auto backend = std::make_shared<FakeBackend>();
  const Model model = MakeModel(ReadArtifact(damaged), backend);
  EXPECT_EQ(backend->plan_count, 0);
  ExpectComputes(model, graph, x);
  EXPECT_EQ(backend->packed_weight_count, 0);

  backend->packing_name = "reversed 2";
  EXPECT_THAT([&] { MakeModel(ReadArtifact(damaged), backend).Run(x); },
              FailsWith<ModelError>("damaged.catm is damaged"));
  const std::string before = ReadFile(path);
  EXPECT_THAT([&] { model.Save(path); }, FailsWith<ModelError>("damaged.catm is damaged"));
  EXPECT_TRUE(ReadFile(path) == before);
}

TEST_F(ArtifactTest, TargetsWithOnePackingShareAPlan) {
  const auto make = [](const char* name, const char* packing) {
    auto backend = std::make_shared<FakeBackend>();
    backend->name = name;
    backend->packing_name = packing;
    return backend;
  };
  const auto a = make("a", "small");
  const auto c = make("c", "small");
  const auto plans =
      MakeStoredPlans(BuildConvNet(n, h, h), Backends{a, nullptr, make("b", "large"), c, a});
  ASSERT_EQ(plans.size(), 2);
  EXPECT_THAT(plans[0].targets, ElementsAre("a", "c"));
  EXPECT_THAT(plans[1].targets, ElementsAre("b"));
  EXPECT_EQ(plans[0].weights.size(), 2);
  EXPECT_EQ(MakeStoredPlans(BuildConvNet(1, 9, 9), Backends{c}, plans).at(0).weights.size(), 2);
  EXPECT_EQ(c->packed_weight_count, 0);
}

TEST_F(ArtifactTest, AGpuPlanHoldsTheLayersThatAreKeptOnTheCpu) {
  const auto packed = [&](const std::vector<std::string>& on_cpu) {
    SaveAndRead(MakeArtifact(BuildConvNet(1, 8, 8), {.targets = {"gpu"}, .on_cpu = on_cpu}));
    return ReadArtifact(path).plans.at(0).weights.size();
  };
  EXPECT_EQ(packed({}), 0);
  EXPECT_GT(packed({"conv"}), 0);
}

TEST_F(ArtifactTest, NoPlanIsStoredIfTheDefaultSizeDoesNotFit) {
  Graph graph;
  Builder b(graph);
  b.Output("y", b.Reshape(b.Input("x", MakeFloatType({n, h})), {n, 3, FloorDiv(h, 3)}));
  SaveAndRead(MakeArtifact(graph.Clone()));
  EXPECT_THAT(Load(path).Describe().stored_plans, ElementsAre());
  ExpectComputes(Load(path), graph, MakeNoise({2, 9}));
}

TEST_F(ArtifactTest, AnotherPackingIsPlannedAgainWithOneWarning) {
  const Graph graph = BuildConvNet(n, 5, 5);
  const auto errors_of_two_runs = [&] {
    ::testing::internal::CaptureStderr();
    const Model model = Load(path);
    ExpectComputes(model, graph, x, 1e-5);
    ExpectComputes(model, graph, MakeNoise({2, 3, 5, 5}), 1e-5);
    return ::testing::internal::GetCapturedStderr();
  };
  SaveWithFakePlan(graph);
  const std::string warning = errors_of_two_runs();
  EXPECT_THAT(warning, HasSubstr("model.catm was planned for another CPU or release"));
  EXPECT_EQ(std::ranges::count(warning, '\n'), 1);

  for (const bool saves_plans : {true, false}) {
    SaveAndRead(MakeArtifact(graph.Clone(), {.saves_plans = saves_plans}));
    EXPECT_EQ(errors_of_two_runs(), "");
    EXPECT_EQ(Load(path).Describe().stored_plans.size(), saves_plans ? 1 : 0);
  }
}

TEST_F(ArtifactTest, ErrorsNameTheFileAndTheCause) {
  const std::string file = SaveWithFakePlan(BuildConvNet(1, 5, 5));
  const auto fails_with = [](const char* cause) {
    return FailsWith<ModelError>("other.catm", cause);
  };
  EXPECT_THAT([&] { Load(directory / "missing"); }, FailsWith<FileError>("missing"));
  EXPECT_THAT(MakeLoader(""), fails_with("not a Catamount artifact"));
  EXPECT_THAT(MakeLoader("<html>"), fails_with("not a Catamount artifact"));
  for (size_t size = 8; size < file.size(); size += size < 40 ? 1 : 97) {
    EXPECT_THAT(MakeLoader(file.substr(0, size)), fails_with("truncated"));
  }
  EXPECT_THAT(MakeLoader(file + "!"), fails_with("damaged"));
  EXPECT_THAT(MakeLoader(ReplaceText(file, "\x1a\x02", "\x1a\x03")),
              fails_with("format version 3"));
  EXPECT_THAT(MakeLoader(ReplaceText(file, "clamp", "cramp")), fails_with("checksum"));
  EXPECT_THAT(MakeLoader(UpdateChecksum(ReplaceText(file, "clamp", "cramp"))),
              fails_with("layer 'relu': unknown operator 'cramp'"));
  EXPECT_THAT(MakeLoader(UpdateChecksum(ReplaceText(file, "groups", "troops"))),
              fails_with("layer 'conv': unknown attribute 'troops'"));
  EXPECT_TRUE(IsArtifact(path));
  EXPECT_FALSE(IsArtifact(directory.Write("short", "\x89")));
}

TEST_F(ArtifactTest, AMissingAttributeTakesItsDefault) {
  Graph graph;
  Builder b(graph);
  b.Output("y", b.Add(op::Softmax{1, true}, {b.Input("x", MakeFloatType({2, 2}))}));
  std::string file = SaveAndRead(MakeArtifact(std::move(graph)));
  // Renaming "axis" leaves the file with "log" twice and no axis.
  file = ReplaceText(file, std::string("\4\0\0\0axis\0", 9), std::string("\3\0\0\0log\0\0", 9));
  const Model loaded = Load(WriteOtherFile(UpdateChecksum(file)));
  EXPECT_EQ(loaded.Describe().segments.at(0).layers.at(0).attributes, "axis=0 log=true");
}

TEST_F(ArtifactTest, AFlippedBitIsRejectedOrHarmless) {
  const Graph graph = BuildConvNet(n, h, h, 2);
  const std::string file = SaveWithFakePlan(graph);
  const std::vector<Tensor> expected = Interpret(graph, {&x, 1});
  for (size_t offset = 0; offset < file.size(); offset += offset < 32 ? 1 : 5) {
    std::string flipped = file;
    flipped[offset] = static_cast<char>(flipped[offset] ^ (1 << offset % 8));
    try {
      const Artifact artifact = ReadArtifact(WriteOtherFile(flipped));
      ExpectSame(MakeModel(artifact, std::make_shared<FakeBackend>()).Run(x), expected);
      EXPECT_GE(offset, sizeof(ArtifactHeader) + ReadHeader(file).index_size);
    } catch (const ModelError& error) {
      EXPECT_THAT(error.what(), HasSubstr("other.catm"));
    }
  }
}

TEST_F(ArtifactTest, AMalformedIndexWithAValidChecksumNeverCrashes) {
  const std::string file = SaveAndRead(
      MakeArtifact(BuildEveryOperatorGraph(), {.targets = {"reference"}, .saves_plans = false}));
  const Bindings sizes = {{"n", 1}, {"h", 1}};
  int rejected_count = 0;
  int run_count = 0;
  for (size_t offset = 0; offset < ReadHeader(file).index_size; offset += 3) {
    std::string flipped = file;
    char& byte = flipped[sizeof(ArtifactHeader) + offset];
    byte = static_cast<char>(byte ^ (1 << offset / 3 % 8));
    try {
      const Model model = Load(WriteOtherFile(UpdateChecksum(flipped)),
                               {.cores = 1, .operators = GetTestCustomOperators()});
      // A flipped size can make a valid graph that is merely too large for a test.
      const std::string listing = ToString(model.impl().graph().Bind(sizes));
      const auto is_digit = [](char c, bool) { return c >= '0' && c <= '9'; };
      if (!std::ranges::search_n(listing, 4, true, is_digit).empty()) continue;
      model.Run(MakeNoise({1, 1, 6, 4}));
      ++run_count;
    } catch (const Error&) {
      ++rejected_count;
    }
  }
  EXPECT_GT(rejected_count, 100);
  EXPECT_GT(run_count, 100);
}

}  // namespace
}  // namespace catamount::testing
