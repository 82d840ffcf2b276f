#include "backend/cuda/product_shapes.h"

#include <algorithm>
#include <iterator>
#include <ranges>

namespace assay::cuda {
namespace {

constexpr BlockShape kBlockShapes[] = {
    {0, 32, 8},  {0, 64, 8},   {0, 128, 8},  {0, 192, 8},  {0, 32, 16},   {1, 64, 16},   {1, 128, 16}, {1, 192, 16},
    {1, 32, 32}, {2, 48, 32},  {2, 64, 32},  {2, 96, 32},  {3, 128, 64},  {3, 128, 128}, {4, 128, 32}, {4, 192, 32},
    {5, 64, 64}, {5, 128, 64}, {5, 192, 64}, {6, 64, 128}, {6, 128, 128}, {6, 192, 128}, {7, 128, 256}};

// With its two barriers.
int stage_bytes(const BlockShape& shape, const UnitLayout& layout) {
  const int units = kWarpShapes[shape.kernel].stage_units;
  return shape.rows / kTileRows * layout.bytes_of(units) + shape.tokens * units * kTokenBytes + 16;
}

// It leaves room for a few blocks of the small kernels that come before and after a product.
int most_stages(const DeviceFacts& facts, const BlockShape& shape, const UnitLayout& layout) {
  return std::min(16, (static_cast<int>(facts.shared_bytes) - 4096) / stage_bytes(shape, layout));
}

auto usable_shapes(const DeviceFacts& facts, const UnitLayout& layout) {
  return kBlockShapes | std::views::filter([&](const BlockShape& shape) {
           return most_stages(facts, shape, layout) >= 2 &&
                  (facts.has_warpgroups || !kWarpShapes[shape.kernel].warpgroups);
         });
}

int parts_of(const Product& product, const BlockShape& shape) {
  return divide_up(product.weights.tiles * kTileRows, shape.rows) * divide_up(product.tokens, shape.tokens);
}

// In about the cycles that the busiest multiprocessor takes, whose four schedulers share a block's warps. The constants
// are fitted to an H100. Where it is no slower, few blocks are best: the next kernels can start beside them.
std::int64_t cost_of(const DeviceFacts& facts, const Product& product, const BlockShape& shape) {
  const WarpShape& warp = kWarpShapes[shape.kernel];
  const int warps = shape.rows / warp.rows() * (shape.tokens / warp.tokens()), parts = parts_of(product, shape);
  const int decoding = is_quantized(product.weights.type) ? 256 : 32;
  const int multiplying = warp.groups * (warp.warpgroups ? 16 : 20);
  const int bytes =
      shape.rows / kTileRows * product.weights.layout.unit_bytes + std::min(product.tokens, shape.tokens) * kTokenBytes;
  const std::int64_t of_unit = divide_up(warps, 4) * warp.tiles * (decoding + multiplying) + bytes / 32;
  return of_unit * product.weights.units() * divide_up(parts, facts.multiprocessors) +
         std::int64_t{80} * std::min(parts, facts.multiprocessors);
}

}  // namespace

std::vector<BlockShape> block_shapes(const DeviceFacts& facts, DataType type) {
  const UnitLayout layout = layout_of(type);
  std::vector<BlockShape> shapes;
  std::ranges::copy(usable_shapes(facts, layout), std::back_inserter(shapes));
  return shapes;
}

BlockShape fastest_shape(const DeviceFacts& facts, const Product& product) {
  auto shapes = usable_shapes(facts, product.weights.layout) | std::views::filter([&](const BlockShape& shape) {
                  return product.experts == nullptr || shape.tokens == product.expert_tokens;
                });
  return *std::ranges::min_element(shapes, {}, [&](const BlockShape& shape) { return cost_of(facts, product, shape); });
}

BlockPlan plan_blocks(const DeviceFacts& facts, const Product& product, const BlockShape& shape) {
  const WarpShape& warp = kWarpShapes[shape.kernel];
  const int parts = parts_of(product, shape), blocks = std::min(parts, facts.multiprocessors);
  const int rounds = divide_up(parts, blocks) * divide_up(product.weights.units(), warp.stage_units);
  const int bytes = stage_bytes(shape, product.weights.layout);
  int stages = std::min(rounds, most_stages(facts, shape, product.weights.layout));
  // Decoding sets the pace here, so a long ring only takes bandwidth from the kernels that it starts beside.
  if (is_quantized(product.weights.type) && product.tokens <= 8)
    stages = std::min(stages, std::max(3, (50 << 10) / bytes));
  return {.row_warps = shape.rows / warp.rows(),
          .token_warps = shape.tokens / warp.tokens(),
          .stages = stages,
          .blocks = blocks,
          .shared_bytes = std::max(stages * bytes, static_cast<int>(facts.spreading_bytes(blocks))),
          .streams_weights = product.tokens <= shape.tokens};
}

}  // namespace assay::cuda
