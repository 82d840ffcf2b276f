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
  await_earlier_kernels();
  const int units = job.matrix.units(), tile = blockIdx.x / units, unit = blockIdx.x % units;
  const UnitSource source{job.rows + job.row_bytes * tile * kTileRows, job.row_bytes, unit * kUnitColumns,
                          job.matrix.columns};
  reinterpret_cast<Unit*>(job.matrix.data)[blockIdx.x].pack(threadIdx.x, source);
}

template <class Unit>
__device__ float weight_in(const DeviceMatrix& matrix, int row, int column) {
  const Unit* tile =
      reinterpret_cast<const Unit*>(matrix.data) + static_cast<std::size_t>(row / kTileRows) * matrix.units();
  std::uint32_t a[4];
  tile[column / kUnitColumns].load(row % 8 * 4 + column % 8 / 2, column % kUnitColumns / 16, a);
  const bool lower = row % 16 >= 8;
  const std::uint32_t pair = column % 16 < 8 ? (lower ? a[1] : a[0]) : (lower ? a[3] : a[2]);
  return widen<Unit::kHalf>(pair >> (column % 2 * 16) & 0xFFFF);
}

struct TableLookup {
  DeviceMatrix table;
  const RowFacts* rows;
  float* output;
  bool adds_positions;
};

template <class Unit>
__global__ void lookup_kernel(TableLookup job) {
  let_next_kernel_start();
  await_earlier_kernels();
  const int column = blockIdx.y * blockDim.x + threadIdx.x;
  if (column >= job.table.columns) return;
  const RowFacts row = job.rows[blockIdx.x];
  const float weight = weight_in<Unit>(job.table, job.adds_positions ? row.position : row.token, column);
  float& output = job.output[static_cast<std::size_t>(blockIdx.x) * job.table.columns + column];
  output = job.adds_positions ? output + weight : weight;
}

void launch_lookup(Device& device, const TableLookup& job, int rows) {
  constexpr int kThreads = 128;
  with_unit(job.table.type, [&](auto unit) {
    device.launch(lookup_kernel<typename decltype(unit)::type>,
                  {rows, divide_up(job.table.columns, kThreads), kThreads}, job);
  });
}

}  // namespace

std::size_t unit_bytes(DataType type) {
  return with_unit(type, [](auto unit) { return sizeof(typename decltype(unit)::type); });
}

void pack_weights(Device& device, const DeviceMatrix& matrix, const std::byte* rows) {
  with_unit(matrix.type, [&](auto unit) {
    device.launch(pack_kernel<typename decltype(unit)::type>, {matrix.tiles * matrix.units(), 1, 32},
                  Packing{matrix, rows, bytes_for(matrix.type, matrix.columns)});
  });
}

void look_up(Device& device, const Lookup& lookup, int rows) {
  launch_lookup(device, {lookup.tokens, lookup.rows, lookup.output, false}, rows);
  if (lookup.positions.data != nullptr)
    launch_lookup(device, {lookup.positions, lookup.rows, lookup.output, true}, rows);
}

}  // namespace assay::cuda
