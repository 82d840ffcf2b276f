#include "tui/widgets/scroll.h"

#include <algorithm>
#include <string>

namespace assay::tui {

bool Scroll::press(const Key& key) {
  const std::optional<int> row = row_after(key, first_, last_first_, room_);
  if (!row) return false;
  first_ = *row;
  following_ = rest_ == Rest::end && first_ == last_first_;
  return true;
}

int Scroll::first(int rows, int room) {
  room_ = std::max(room, 1);
  last_first_ = std::max(rows - room_, 0);
  first_ = following_ ? last_first_ : std::clamp(first_, 0, last_first_);
  return first_;
}

Lines Scroll::window(const Lines& lines, int room) {
  const int rows = static_cast<int>(lines.size());
  const int start = first(rows, room);
  return {lines.begin() + start, lines.begin() + std::min(start + room_, rows)};
}

void Scroll::reveal(int row, int room) { first_ = std::clamp(first_, row - std::max(room, 1) + 1, row); }

Line Scroll::hidden() const {
  std::string text;
  if (first_ > 0) text = "↑ " + std::to_string(first_);
  if (first_ < last_first_) text += (text.empty() ? "↓ " : "  ↓ ") + std::to_string(last_first_ - first_);
  return {text, Tone::accent};
}

}  // namespace assay::tui
