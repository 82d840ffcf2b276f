#include "backend/cuda/product_shapes.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace assay::cuda {
namespace {

const DeviceFacts kHopper{"H100", 90, 132, 227 << 10, 0, true};

Product product_of(DataType type, int rows, int columns, int tokens) {
  return {.weights = {type, divide_up(rows, kTileRows), columns, nullptr, layout_of(type)}, .tokens = tokens};
}

TEST(ProductShapes, EveryChipHasALaunchThatFitsItForAnyProduct) {
  const int stack = 0;
  std::mt19937 random(3);
  const auto up_to = [&](int bits) { return 1 + static_cast<int>(random() % (2U << random() % bits)); };
  for (const DeviceFacts& chip :
       {kHopper, DeviceFacts{"A100", 80, 108, 163 << 10, 0, false}, {"RTX 3050", 86, 18, 99 << 10, 0, false}}) {
    for (int trial = 0; trial < 3000; ++trial) {
      const DataType type = kDataTypes[1 + trial % (kDataTypes.size() - 1)];
      Product product = product_of(type, up_to(18), 256 * up_to(6), up_to(12));
      if (trial % 3 == 0) {
        product.experts = &stack;
        product.expert_tokens = expert_block_tokens(up_to(9));
      }
      const BlockShape shape = fastest_shape(chip, product);
      const BlockPlan plan = plan_blocks(chip, product, shape);
      const WarpShape& warp = kWarpShapes[shape.kernel];
      SCOPED_TRACE(chip.name + ", trial " + std::to_string(trial));
      ASSERT_TRUE(product.experts == nullptr || shape.tokens == product.expert_tokens);
      ASSERT_LE(plan.shared_bytes, static_cast<int>(chip.shared_bytes));
      ASSERT_LE(plan.row_warps * plan.token_warps, warp.most_warps);
      ASSERT_EQ(plan.row_warps * warp.rows(), shape.rows);
      ASSERT_EQ(plan.token_warps * warp.tokens(), shape.tokens);
      ASSERT_TRUE(!warp.warpgroups || (chip.has_warpgroups && plan.row_warps % 4 == 0));
      // A warpgroup lets go of one stage only once it has the next.
      ASSERT_GE(plan.stages, product.weights.units() > warp.stage_units ? 2 : 1);
    }
  }
}

TEST(ProductShapes, TheShapesThatAreAuditedOnHopperRunEveryKernel) {
  for (const DataType type : kDataTypes) {
    if (type == DataType::f32) continue;
    std::set<int> kernels;
    for (const BlockShape& shape : block_shapes(kHopper, type)) kernels.insert(shape.kernel);
    EXPECT_EQ(kernels.size(), kWarpShapes.size()) << info(type).name;
  }
}

}  // namespace
}  // namespace assay::cuda
