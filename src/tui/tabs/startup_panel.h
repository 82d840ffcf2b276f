// How start-up looks: the twelve phases and, where there is room beside them, the download, preflight and weights.
#pragma once

#include "telemetry/progress.h"
#include "tui/widgets/panel.h"

namespace assay::tui {

// The heights at which the phases stand in one column beside the rest, and alone in three.
inline constexpr int kFullStartupHeight = 14;
inline constexpr int kShortStartupHeight = 6;

Element startup_panel(const StartupView& startup, Size size);

}  // namespace assay::tui
