// Figures as shapes, on one line.
#pragma once

#include <optional>
#include <span>

#include "tui/widgets/text.h"

namespace assay::tui {

// Full only at 1, and empty only at 0 or for an absent share.
Line bar(std::optional<double> share, int width, Tone tone);

// On a scale from 0 to the greatest value. Where values must share a cell, it shows the greatest of them.
Line sparkline(std::span<const double> values, int width, Tone tone);

}  // namespace assay::tui
