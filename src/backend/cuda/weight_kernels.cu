// Writes units of weights, and reads single rows back out of them, so that a tied embedding is held once.
#include "backend/cuda/weight_units.cuh"

namespace assay::cuda {
namespace {

struct Packing {
  DeviceMatrix matrix;
  const std::byte* rows;
  std::size_t row_bytes;
};

// A warp for each unit.
template <class Unit>
__global__ void pack_kernel(Packing job) {
  constexpr UnitLayout kLayout = Unit::kLayout;
  await_earlier_kernels();
  const int units = job.matrix.units(), tile = blockIdx.x / units, unit = blockIdx.x % units;
  const UnitSource source{job.rows + job.row_bytes * tile * kTileRows, job.row_bytes, unit, job.matrix.columns};
  std::byte* start = job.matrix.data + tile * job.matrix.tile_bytes();
  reinterpret_cast<Unit*>(start + kLayout.unit_offset(unit))
      ->pack(threadIdx.x, source, start + kLayout.header_offset(unit));
}

template <class Unit>
__device__ float weight_in(const DeviceMatrix& matrix, int row, int column) {
  constexpr UnitLayout kLayout = Unit::kLayout;
  const std::byte* tile = matrix.data + row / kTileRows * matrix.tile_bytes();
  const int unit = column / kUnitColumns, lane = row % 8 * 4 + column % 8 / 2;
  const int wanted = column % kUnitColumns / 8 * 2 + row % kTileRows / 8;
  const Header header = Unit::read_header(tile + kLayout.header_offset(unit), lane);
  const auto share = reinterpret_cast<const Unit*>(tile + kLayout.unit_offset(unit))->read(lane);
  std::uint32_t a[4], pair = 0;
  ASSAY_UNROLL
  for (int i = 0; i < 16; ++i) {
    if (i % 4 == 0) share.decode(header, i / 4, a);
    if (i == wanted) pair = a[i % 4];
  }
  return widen<Unit::kHalf>(pair >> (column % 2 * 16) & 0xFFFF);
}

struct TableLookup {
  DeviceMatrix table;
  const RowFacts* rows;
  float* output;
  bool adds_positions;
  const float* bias;  // Or null.
  float scale;
};

// A block for each unit of each row.
template <class Unit>
__global__ void lookup_kernel(TableLookup job) {
  let_next_kernel_start();
  await_earlier_kernels();
  const int row = job.adds_positions ? job.rows[blockIdx.x].position : job.rows[blockIdx.x].token;
  const int column = blockIdx.y * kUnitColumns + threadIdx.x;
  if (column >= job.table.columns) return;
  const float weight = weight_in<Unit>(job.table, row, column);
  float& output = job.output[static_cast<std::size_t>(blockIdx.x) * job.table.columns + column];
  output = job.adds_positions ? output + weight : weight * job.scale;
  if (job.bias != nullptr) output += job.bias[column];
}

void launch_lookup(Device& device, const TableLookup& job, int rows) {
  with_unit(job.table.type, [&](auto unit) {
    using Unit = typename decltype(unit)::type;
    device.launch(lookup_kernel<Unit>, {rows, job.table.units(), kUnitColumns}, job);
  });
}

}  // namespace

void pack_weights(Device& device, const DeviceMatrix& matrix, const std::byte* rows) {
  with_unit(matrix.type, [&](auto unit) {
    using Unit = typename decltype(unit)::type;
    device.launch(pack_kernel<Unit>, {matrix.tiles * matrix.units(), 1, 32},
                  Packing{matrix, rows, sent_row_bytes(matrix.type, matrix.columns)});
  });
}

void look_up(Device& device, const Lookup& lookup, int rows) {
  launch_lookup(device, {lookup.tokens, lookup.rows, lookup.output, false, lookup.bias, lookup.scale}, rows);
  if (lookup.positions.data != nullptr)
    launch_lookup(device, {lookup.positions, lookup.rows, lookup.output, true, nullptr, 1}, rows);
}

}  // namespace assay::cuda
