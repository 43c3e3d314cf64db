#include "random_graph.h"

namespace catamount::testing {
namespace {

TEST(RandomGraphs, MatchTheReference) {
  // A device compiles each graph's kernels.
  for (int seed = 0; seed < GetRandomGraphCount(GetTestDevice().empty() ? 400 : 20); ++seed) {
    ASSERT_TRUE(MatchesReference(RandomGraph(seed).graph(), kModelTolerance)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace catamount::testing
