#include "backend/cpu/packed_weights.h"

#include <algorithm>

namespace assay::cpu {

PackedWeights::PackedWeights(std::span<const Matrix> sources, Layout layout, ThreadPool& pool, const LoadHooks& hooks) {
  std::size_t bytes = 0;
  for (const Matrix& source : sources) bytes += matrices_.emplace_back(source, layout).bytes;
  memory_ = PageBuffer(bytes);

  // A piece is a few huge pages, so that threads seldom wait for the same one to be cleared.
  constexpr std::size_t kPieceBytes = 4 << 20;
  struct Piece {
    WeightId id;
    std::size_t first_panel;
    std::size_t last_panel;
  };
  std::vector<Piece> pieces;
  std::byte* next = memory_.data();
  for (WeightId id = 0; id < matrices_.size(); ++id) {
    PackedMatrix& matrix = matrices_[id];
    matrix.data = next;
    next += matrix.bytes;
    const std::size_t step = kPieceBytes / matrix.panel_bytes() + 1;
    for (std::size_t panel = 0; panel < matrix.panels(); panel += step) {
      pieces.push_back({id, panel, std::min(matrix.panels(), panel + step)});
    }
  }

  pool.run([&](ThreadPool::Worker& worker) {
    worker.share(pieces.size(), 1, [&](std::size_t index, std::size_t) {
      const auto [id, first, last] = pieces[index];
      matrices_[id].pack(sources[id], first, last);
      const std::size_t first_row = first * kPanelRows;
      const std::size_t rows = std::min(sources[id].rows(), last * kPanelRows) - first_row;
      sources[id].release_rows(first_row, rows);
      hooks.on_rows(id, rows);
    });
  });
  // Reading one piece maps pages of its neighbours again.
  for (const Matrix& source : sources) source.release_rows(0, source.rows());
  hooks.on_loaded();
}

}  // namespace assay::cpu
