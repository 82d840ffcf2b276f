// The view of training runs: all of `assay watch`, and one tab of the dashboard.
#pragma once

#include <memory>

#include "tui/screen/view.h"

namespace assay::tui {

class Watchlist;

// Keeps a reference to `logs`, which somebody else follows. While they are being read it shows what it showed last.
std::unique_ptr<Tab> training_tab(Watchlist& logs);

}  // namespace assay::tui
