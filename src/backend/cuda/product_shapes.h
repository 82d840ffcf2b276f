// How a product is cut into blocks, and the choice among the ways. No way changes a bit of the result.
#pragma once

#include <array>

#include "backend/cuda/kernels.h"

namespace assay::cuda {

// What one warp computes. Each is a kernel for every type of weights.
struct WarpShape {
  int tiles;
  int groups;       // Of 8 tokens.
  int stage_units;  // Of each tile, in one stage of the ring. Long stages spare a lone warp its waits.
  int most_warps;   // Of those that compute, in a block.
  bool warpgroups = false;

  constexpr int rows() const { return tiles * kTileRows; }
  constexpr int tokens() const { return 8 * groups; }

  // So many sums need the registers of the warps that fetch, which must then be a whole warpgroup.
  constexpr bool trades_registers() const { return groups == 32; }
  constexpr int fetching_warps() const { return trades_registers() ? 4 : 2; }
};

inline constexpr std::array<WarpShape, 8> kWarpShapes{{{1, 1, 8, 12},
                                                       {1, 2, 4, 12},
                                                       {1, 4, 4, 12},
                                                       {2, 8, 1, 8},
                                                       {1, 4, 4, 12, true},
                                                       {1, 8, 2, 12, true},
                                                       {1, 16, 1, 12, true},
                                                       {1, 32, 1, 8, true}}};

inline constexpr int kTokenBytes = 2 * kUnitColumns;  // In a unit of input.

// One launch, of at most one block for each multiprocessor. The blocks take the parts of the output in turn.
struct BlockPlan {
  int row_warps;
  int token_warps;
  int stages;
  int blocks;
  int shared_bytes;
  bool streams_weights;  // Only one block reads each.
};
BlockPlan plan_blocks(const DeviceFacts& facts, const Product& product, const BlockShape& shape);

BlockShape fastest_shape(const DeviceFacts& facts, const Product& product);

}  // namespace assay::cuda
