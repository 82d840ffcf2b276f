// Matrix products on tensor cores. Weights are the left side and tokens the right, so one token costs an eighth of a
// product and not a sixteenth. Every output is one chain of 16-column steps along its whole row: K is never split, so
// the shape of a block, and with it the token count, cannot change a bit.
//
// In a block, one warp fetches weights and one the input, into a ring of stages, and the others multiply. The first
// waits for no earlier kernel, so the ring is often full when the input comes.
#include <utility>

#include "backend/cuda/activation.cuh"
#include "backend/cuda/pipeline.cuh"
#include "backend/cuda/product_shapes.h"
#include "backend/cuda/weight_units.cuh"

namespace assay::cuda {
namespace {

struct Launch {
  Product job;
  BlockPlan plan;
};

// The constants of one kernel.
template <class Unit_, int kIndex>
struct Kernel {
  using Unit = Unit_;
  static constexpr WarpShape kShape = kWarpShapes[kIndex];
  static constexpr int kTiles = kShape.tiles, kGroups = kShape.groups, kUnits = kShape.stage_units;
  static constexpr int kFetchingWarps = kShape.fetching_warps(),
                       kMostThreads = 32 * (kShape.most_warps + kFetchingWarps);
  static constexpr bool kWarpgroups = kShape.warpgroups, kTradesRegisters = kShape.trades_registers();
  // A tile's room in a stage. It is laid out as the start of a tile is, whether or not its units begin a block.
  static constexpr int kTileBytes = Unit::kLayout.bytes_of(kUnits);
  using Sums = float[kTiles][kGroups][4];
};

// One warp's place in the ring. Shared memory holds each stage's input as [unit][token], then each stage's weights as
// [tile][unit], and then the barriers.
template <class K>
struct Ring {
  int tiles;
  int tokens;
  int stages;
  int stage = 0;
  unsigned lap = 0;  // Its parity.

  __device__ explicit Ring(const BlockPlan& plan)
      : tiles(plan.row_warps * K::kTiles), tokens(plan.token_warps * K::kGroups * 8), stages(plan.stages) {}

  __device__ std::byte* input(int index) const { return shared_memory() + index * K::kUnits * tokens * kTokenBytes; }
  __device__ std::byte* weights(int index) const { return input(stages) + index * tiles * K::kTileBytes; }
  __device__ Barrier& filled(int index) const { return reinterpret_cast<Barrier*>(weights(stages))[2 * index]; }
  __device__ Barrier& emptied(int index) const { return (&filled(index))[1]; }

  __device__ void advance() {
    if (++stage < stages) return;
    stage = 0;
    lap ^= 1;
  }

  // The first lap finds each stage empty.
  __device__ void fill(const Lines& lines) {
    await_phase(emptied(stage), lap ^ 1);
    copy_lines(lines, filled(stage));
    advance();
  }
};

// Calls `use(first_tile, first_token, expert)` for each part of the output that this block takes. Parts that run
// together share their weights: those of all tokens come before those of the next rows.
template <class K, class Use>
__device__ __forceinline__ void for_each_part(const Launch& launch, const Ring<K>& ring, const Use& use) {
  const Product& job = launch.job;
  const int across = divide_up(job.tokens, ring.tokens), parts = across * divide_up(job.weights.tiles, ring.tiles);
  if (job.experts != nullptr) await_earlier_kernels();
  for (int part = blockIdx.x; part < parts; part += launch.plan.blocks) {
    const int expert = job.experts != nullptr ? job.experts[part % across] : 0;
    if (expert >= 0) use(part / across * ring.tiles, part % across * ring.tokens, expert);
  }
}

// Tiles and tokens past the last are left out: they only reach sums that nobody stores.
template <class K>
__device__ __forceinline__ void fetch_weights(const Launch& launch, Ring<K> ring) {
  constexpr UnitLayout kLayout = K::Unit::kLayout;
  const DeviceMatrix& matrix = launch.job.weights;
  const int units = matrix.units();
  for_each_part(launch, ring, [&](int first_tile, int, int expert) {
    const std::byte* tiles = matrix.data + expert * matrix.bytes() + first_tile * matrix.tile_bytes();
    ASSAY_DO_NOT_UNROLL
    for (int unit = 0; unit < units; unit += K::kUnits) {
      const int start = kLayout.bytes_of(unit), end = kLayout.bytes_of(min(unit + K::kUnits, units));
      ring.fill({ring.weights(ring.stage) + (unit % kUnitsPerBlock == 0 ? 0 : kLayout.header_bytes), K::kTileBytes,
                 tiles + start, matrix.tile_bytes(), min(ring.tiles, matrix.tiles - first_tile), end - start,
                 launch.plan.streams_weights});
    }
  });
}

template <class K>
__device__ __forceinline__ void fetch_input(const Launch& launch, Ring<K> ring) {
  const PackedInput& input = launch.job.input;
  const std::size_t unit_bytes = static_cast<std::size_t>(input.tokens) * kTokenBytes;
  await_earlier_kernels();
  for_each_part(launch, ring, [&](int, int first_token, int) {
    const auto* tokens = reinterpret_cast<const std::byte*>(input.at(first_token, 0));
    ASSAY_DO_NOT_UNROLL
    for (int unit = 0; unit < input.units; unit += K::kUnits) {
      ring.fill({ring.input(ring.stage), ring.tokens * kTokenBytes, tokens + unit * unit_bytes, unit_bytes,
                 min(K::kUnits, input.units - unit), min(ring.tokens, launch.job.tokens - first_token) * kTokenBytes});
    }
  });
}

// Two steps of a unit, from `step` on. `input` is that of the warp's first token.
template <class K>
__device__ __forceinline__ void multiply_steps(typename K::Sums& sums,
                                               const typename K::Unit::Share (&shares)[K::kTiles],
                                               const Header (&headers)[K::kTiles], const std::byte* input, int step) {
  constexpr Half kHalf = K::Unit::kHalf;
  std::uint32_t a[K::kTiles][2][4];
  ASSAY_UNROLL
  for (int i = 0; i < 2 * K::kTiles; ++i) shares[i / 2].decode(headers[i / 2], step + i % 2, a[i / 2][i % 2]);
  if constexpr (K::kWarpgroups) {
    fence_warpgroup();
    start_warpgroup_mma<kHalf>(sums[0], a[0][0], input, step);
    start_warpgroup_mma<kHalf>(sums[0], a[0][1], input, step + 1);
    commit_warpgroup();
    await_warpgroup<1>();
  } else {
    const int lane = threadIdx.x % 32;
    input += 2 * PackedInput::place(lane % 8, 16 * step + lane / 8 * 8);
    ASSAY_UNROLL
    for (int n = 0; n < K::kGroups; ++n) {
      std::uint32_t b[4];
      load_matrices<false>(b, input + 8 * n * kTokenBytes);
      ASSAY_UNROLL
      for (int m = 0; m < K::kTiles; ++m) mma<kHalf>(sums[m][n], a[m][0], b[0], b[1]);
      ASSAY_UNROLL
      for (int m = 0; m < K::kTiles; ++m) mma<kHalf>(sums[m][n], a[m][1], b[2], b[3]);
    }
  }
}

// Walks whole rows. `tile` and `token` are the warp's first, within the block.
template <class K>
__device__ __forceinline__ void multiply_rows(typename K::Sums& sums, Ring<K>& ring, int units, int tile, int token) {
  using Unit = typename K::Unit;
  constexpr UnitLayout kLayout = Unit::kLayout;
  const int lane = threadIdx.x % 32;
  Header headers[K::kTiles] = {};
  int last_stage = 0;
  ASSAY_DO_NOT_UNROLL
  for (int first = 0; first < units; first += K::kUnits) {
    const std::byte* weights = ring.weights(ring.stage) + tile * K::kTileBytes;
    const std::byte* input = ring.input(ring.stage) + token * kTokenBytes;
    const auto multiply_unit = [&](int unit) {
      typename Unit::Share shares[K::kTiles];
      ASSAY_UNROLL
      for (int m = 0; m < K::kTiles; ++m) {
        const std::byte* own = weights + m * K::kTileBytes;
        if (unit % kUnitsPerBlock == 0 && (K::kUnits >= kUnitsPerBlock || first % kUnitsPerBlock == 0))
          headers[m] = Unit::read_header(own + kLayout.header_offset(unit), lane);
        shares[m] = reinterpret_cast<const Unit*>(own + kLayout.unit_offset(unit))->read(lane);
      }
      multiply_steps<K>(sums, shares, headers, input + unit * ring.tokens * kTokenBytes, 0);
      // A warpgroup still reads one stage as it begins the next.
      if (K::kWarpgroups && unit == 0 && first > 0) arrive_as_warp(ring.emptied(last_stage));
      multiply_steps<K>(sums, shares, headers, input + unit * ring.tokens * kTokenBytes, 2);
    };
    await_phase(ring.filled(ring.stage), ring.lap);
    if (K::kWarpgroups || K::kUnits == 1 || first + K::kUnits <= units) {
      ASSAY_UNROLL
      for (int unit = 0; unit < K::kUnits; ++unit) {
        if (K::kWarpgroups && unit > 0 && first + unit >= units) break;
        multiply_unit(unit);
      }
    } else {
      ASSAY_DO_NOT_UNROLL
      for (int unit = 0; unit < units - first; ++unit) multiply_unit(unit);
    }
    if constexpr (!K::kWarpgroups) arrive_as_warp(ring.emptied(ring.stage));
    last_stage = ring.stage;
    ring.advance();
  }
  if constexpr (K::kWarpgroups) {
    await_sums<0>(sums[0]);
    arrive_as_warp(ring.emptied(last_stage));
  }
}

// Stores one tile's sums, for the lane's two tokens of each group from `first_token` on.
template <Half kHalf, int kGroups>
__device__ __forceinline__ void store_tile(const Product& job, const float (&sums)[kGroups][4], int tile,
                                           int first_token) {
  const int row = threadIdx.x % 32 / 4, tokens = job.tokens - first_token;
  const float upper_bias = job.bias != nullptr ? job.bias[tile * kTileRows + row] : 0;
  const float lower_bias = job.bias != nullptr ? job.bias[tile * kTileRows + row + 8] : 0;
  const auto for_each_token = [&](const auto& store) {
    ASSAY_UNROLL
    for (int i = 0; i < 2 * kGroups; ++i) {
      const int offset = i / 2 * 8 + i % 2;
      store(offset, offset < tokens, sums[i / 2][i % 2] + upper_bias, sums[i / 2][i % 2 + 2] + lower_bias);
    }
  };

  if (job.hidden.data == nullptr) {
    Product::Part part = job.parts[0];
    ASSAY_UNROLL
    for (int i = 1; i < kMostParts; ++i) {
      if (job.parts[i].rows > 0 && tile >= job.parts[i].first_tile) part = job.parts[i];
    }
    const int column = (tile - part.first_tile) * kTileRows + row;
    float* output = part.output + static_cast<std::size_t>(first_token) * part.rows + column;
    for_each_token([&](int offset, bool exists, float upper, float lower) {
      if (exists && column < part.rows) output[offset * part.rows] = upper;
      if (exists && column + 8 < part.rows) output[offset * part.rows + 8] = lower;
    });
    return;
  }
  const int column = tile * (job.gated ? 8 : kTileRows) + row;
  const auto store_hidden = [&](int offset, bool exists, int further, float value) {
    std::uint16_t* place = job.hidden.at(first_token + offset % 8, column + further) + offset / 8 * 8 * kUnitColumns;
    const std::uint32_t narrowed = narrow_pair<kHalf>(value, 0);
    if (exists) *place = narrowed;
  };
  const auto store_gated = [&](Activation activation) {
    for_each_token([&](int offset, bool exists, float gate, float up) {
      store_hidden(offset, exists, 0, activate(activation, gate) * up);
    });
  };
  // The common cases have paths of their own, without a branch for each value.
  if (job.gated && job.activation == Activation::silu) return store_gated(Activation::silu);
  if (job.gated && job.activation == Activation::gelu_tanh) return store_gated(Activation::gelu_tanh);
  for_each_token([&](int offset, bool exists, float upper, float lower) {
    store_hidden(offset, exists, 0, activate(job.activation, upper) * (job.gated ? lower : 1));
    if (!job.gated) store_hidden(offset, exists, 8, activate(job.activation, lower));
  });
}

template <class K>
__global__ void __launch_bounds__(K::kMostThreads, 1) product_kernel(const __grid_constant__ Launch launch) {
  let_next_kernel_start();
  const BlockPlan& plan = launch.plan;
  const int warp = same_in_warp(threadIdx.x / 32), computing_warps = plan.row_warps * plan.token_warps;
  Ring<K> ring(plan);
  if (static_cast<int>(threadIdx.x) < plan.stages) {
    init_barrier(ring.filled(threadIdx.x), 2 * kArrivalsOfCopy);
    init_barrier(ring.emptied(threadIdx.x), computing_warps);
  }
  __syncthreads();

  if (warp >= computing_warps) {
    if constexpr (K::kTradesRegisters) keep_registers<40>();
    if (warp == computing_warps) fetch_weights(launch, ring);
    if (warp == computing_warps + 1) fetch_input(launch, ring);
    finish_copying();
  } else {
    if constexpr (K::kTradesRegisters) take_registers<232>();
    const int tile = warp % plan.row_warps * K::kTiles, token = warp / plan.row_warps * K::kGroups * 8;
    for_each_part(launch, ring, [&](int first_tile, int first_token, int) {
      typename K::Sums sums = {};
      multiply_rows(sums, ring, launch.job.input.units, tile, token);
      ASSAY_UNROLL
      for (int m = 0; m < K::kTiles; ++m) {
        if (first_tile + tile + m >= launch.job.weights.tiles) break;
        store_tile<K::Unit::kHalf>(launch.job, sums[m], first_tile + tile + m,
                                   first_token + token + threadIdx.x % 4 * 2);
      }
    });
  }
}

template <class Unit, int... kIndices>
auto kernel_for(int index, std::integer_sequence<int, kIndices...>) {
  return std::array{product_kernel<Kernel<Unit, kIndices>>...}[index];
}

}  // namespace

void multiply(Device& device, const Product& product, std::optional<BlockShape> shape) {
  if (!shape) shape = fastest_shape(device.facts(), product);
  const BlockPlan plan = plan_blocks(device.facts(), product, *shape);
  const int warps = plan.row_warps * plan.token_warps + kWarpShapes[shape->kernel].fetching_warps();
  with_unit(product.weights.type, [&](auto unit) {
    using Unit = typename decltype(unit)::type;
    device.launch(kernel_for<Unit>(shape->kernel, std::make_integer_sequence<int, kWarpShapes.size()>{}),
                  {plan.blocks, 1, 32 * warps, static_cast<std::size_t>(plan.shared_bytes)}, Launch{product, plan});
  });
}

}  // namespace assay::cuda
