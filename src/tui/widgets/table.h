// Rows in columns, under titles that stay while the rows scroll.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tui/widgets/panel.h"
#include "tui/widgets/scroll.h"

namespace assay::tui {

struct Column {
  std::string title;
  Align align = Align::left;
  // It takes the room that the others leave, and gives way when there is too little. One column of a table does.
  bool flexible = false;
  int least_width = 0;  // Keeps a column still while its figures change.
};

struct Entry {
  Line text;
  std::optional<double> share;  // Makes it a bar, as wide as its column.
  Tone tone = Tone::accent;     // The bar's.
};

using Row = std::vector<Entry>;

// The selected row is inverted, and scrolled into view.
Lines table(const std::vector<Column>& columns, const std::vector<Row>& rows, Size size, Scroll& scroll,
            std::optional<int> selected = {});

}  // namespace assay::tui
