#include "backend/cuda/device_store.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <map>

namespace assay::cuda {
namespace {

constexpr std::size_t kGroupRows = kTileRows / 2;

std::size_t rows_in(const RowGroup& group) {
  return std::min(kGroupRows, group.matrix->rows() - std::min(group.matrix->rows(), group.first_row));
}

void read_groups(std::span<const RowGroup> groups, std::byte* out) {
  std::vector<std::byte> stored;
  for (const RowGroup& group : groups) {
    const Matrix& matrix = *group.matrix;
    const std::size_t rows = rows_in(group), row_bytes = sent_row_bytes(matrix.type(), matrix.columns());
    if (is_quantized(matrix.type())) {
      stored.resize(matrix.row_bytes());
      for (std::size_t row = 0; row < rows; ++row) {
        matrix.read_rows(group.first_row + row, 1, stored.data());
        unpack_row(matrix.type(), stored, reinterpret_cast<UnitRow*>(out + row * row_bytes));
      }
    } else if (rows > 0) {
      matrix.read_rows(group.first_row, rows, out);
    }
    std::memset(out + rows * row_bytes, 0, (kGroupRows - rows) * row_bytes);
    out += kGroupRows * row_bytes;
  }
}

// One thread can neither fill the bus nor quantise at its speed.
void read_in_parallel(std::span<const RowGroup> groups, std::size_t group_bytes, std::byte* out) {
  constexpr std::size_t kShareBytes = 4 << 20;
  const std::size_t share = kShareBytes / group_bytes + 1;
  std::vector<std::future<void>> others;
  for (std::size_t first = share; first < groups.size(); first += share) {
    others.push_back(std::async(std::launch::async, read_groups,
                                groups.subspan(first, std::min(share, groups.size() - first)),
                                out + first * group_bytes));
  }
  read_groups(groups.first(std::min(share, groups.size())), out);
  for (std::future<void>& other : others) other.get();
}

}  // namespace

std::vector<RowGroup> groups_of(const Matrix& matrix) {
  std::vector<RowGroup> groups(2 * static_cast<std::size_t>(divide_up(static_cast<int>(matrix.rows()), kTileRows)));
  for (std::size_t i = 0; i < groups.size(); ++i) groups[i] = {&matrix, i * kGroupRows};
  return groups;
}

const float* DeviceStore::upload(std::span<const float> values) {
  if (values.empty()) return nullptr;
  auto* copy = allocate<float>(values.size());
  device_.copy(copy, values.data(), values.size_bytes());
  return copy;
}

DeviceMatrix DeviceStore::upload(std::span<const RowGroup> groups) {
  const Matrix& first = *groups.front().matrix;
  DeviceMatrix whole{first.type(), static_cast<int>(groups.size() / 2), static_cast<int>(first.columns()), nullptr,
                     layout_of(first.type())};
  whole.data = allocate<std::byte>(whole.bytes());

  constexpr std::size_t kPieceBytes = 32 << 20;
  const std::size_t tile_bytes = kTileRows * sent_row_bytes(first.type(), first.columns()),
                    most_tiles = std::max<std::size_t>(1, kPieceBytes / tile_bytes);
  for (DeviceMatrix piece = whole; !groups.empty(); piece.data += piece.bytes(), next_buffer_ ^= 1) {
    piece.tiles = static_cast<int>(std::min(most_tiles, groups.size() / 2));
    const std::size_t bytes = piece.tiles * tile_bytes;
    const auto taken = groups.first(2 * static_cast<std::size_t>(piece.tiles));
    groups = groups.subspan(taken.size());

    Buffer& buffer = buffers_[next_buffer_];
    device_.wait_for_mark(next_buffer_);
    if (buffer.bytes < bytes) buffer = {device_.allocate_pinned(bytes), device_.allocate(bytes), bytes};
    read_in_parallel(taken, tile_bytes / 2, static_cast<std::byte*>(buffer.pinned.get()));
    device_.copy(buffer.on_device.get(), buffer.pinned.get(), bytes);
    pack_weights(device_, piece, static_cast<const std::byte*>(buffer.on_device.get()));
    device_.set_mark(next_buffer_);

    std::map<const Matrix*, std::size_t> rows_read;
    for (const RowGroup& group : taken) rows_read[group.matrix] += rows_in(group);
    for (const auto& [source, rows] : rows_read) {
      source->release_rows(0, source->rows());
      if (on_rows_) on_rows_(*source, rows);
    }
  }
  return whole;
}

PackedInput DeviceStore::allocate_input(int tokens, int columns, Half half) {
  PackedInput input{nullptr, divide_up(columns, kUnitColumns), tokens, half};
  input.data = allocate<std::uint16_t>(input.bytes() / sizeof(std::uint16_t));
  device_.clear(input.data, input.bytes());
  return input;
}

void DeviceStore::finish() {
  device_.wait();
  for (Buffer& buffer : buffers_) buffer = {};
  on_rows_ = {};
}

}  // namespace assay::cuda
