// A window onto more rows than fit. It learns their number when they are drawn, and never leaves them.
#pragma once

#include "tui/screen/keys.h"
#include "tui/widgets/text.h"

namespace assay::tui {

class Scroll {
 public:
  // With `Rest::end`, a window that is at the end stays there as rows are added.
  enum class Rest { start, end };

  explicit Scroll(Rest rest = Rest::start) : rest_(rest), following_(rest == Rest::end) {}

  // Up, Down, Page Up, Page Down, Home and End.
  bool press(const Key& key);

  // The first row to show.
  int first(int rows, int room);
  Lines window(const Lines& lines, int room);

  // Moves just far enough to show `row`.
  void reveal(int row, int room);

  // "↑ 3  ↓ 12", the rows out of sight when last drawn. Empty if there were none.
  Line hidden() const;

 private:
  Rest rest_;
  bool following_;
  int first_ = 0;
  int last_first_ = 0;
  int room_ = 1;
};

}  // namespace assay::tui
