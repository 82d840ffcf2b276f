// A server's history, as graphs in panels.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "telemetry/status.h"
#include "tui/widgets/panel.h"

namespace assay::tui {

struct Chart {
  Line title;
  Tone tone = Tone::accent;
  std::function<std::optional<double>(const Sample&)> read;
  std::string (*show)(std::optional<double>) = nullptr;
  std::string unit;           // After the current value.
  std::optional<double> top;  // Of the scale. Without it the scale follows the readings in view.
  Line foot;
};

Chart decode_chart();
Chart prefill_chart();
Chart kv_chart();

// All of them, in pairs that belong side by side.
std::vector<Chart> charts_of(const Status& status);

// A row of equally wide panels, each with its newest reading in its border.
Element chart_row(std::span<const Chart> charts, int columns, const std::vector<Sample>& history, Size size);

}  // namespace assay::tui
