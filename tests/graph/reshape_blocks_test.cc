#include "graph/reshape_blocks.h"

#include <gmock/gmock.h>

namespace catamount::testing {
namespace {

TEST(ReshapeBlocks, PairsTheAxesThatSpanTheSameElements) {
  const std::vector<ReshapeBlock> blocks = FindReshapeBlocks({2, 3, 1, 4}, {6, 2, 2});
  ASSERT_EQ(blocks.size(), 2U);
  EXPECT_EQ(blocks[0].from, (Axes{0, 1}));
  EXPECT_EQ(blocks[0].to, (Axes{0}));
  EXPECT_EQ(blocks[1].from, (Axes{3}));
  EXPECT_EQ(blocks[1].to, (Axes{1, 2}));
}

TEST(ReshapeBlocks, AShapeOfOnlyUnitAxesHasOneEmptyBlock) {
  const std::vector<ReshapeBlock> blocks = FindReshapeBlocks({1, 1}, {1, 1, 1});
  ASSERT_EQ(blocks.size(), 1U);
  EXPECT_TRUE(blocks[0].from.empty() && blocks[0].to.empty());
}

}  // namespace
}  // namespace catamount::testing
