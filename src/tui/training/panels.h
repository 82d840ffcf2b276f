// The parts of the training view. Each draws within the size that it is given, however small.
#pragma once

#include <array>
#include <string>

#include "tui/training/plot.h"
#include "tui/training/watchlist.h"
#include "tui/widgets/figures.h"
#include "tui/widgets/panel.h"
#include "tui/widgets/scroll.h"

namespace assay::tui {

// So many runs are overlaid at once. Each also has a letter, which tells it apart where there is no colour.
inline constexpr std::array kRunTones{Tone::accent, Tone::warning, Tone::good, Tone::second, Tone::plain, Tone::bad};

inline std::string letter_of(std::size_t run, bool validation = false) {
  return {static_cast<char>((validation ? 'a' : 'A') + run)};
}

// The runs that are overlaid.
struct Overlay {
  Logs logs;
  std::span<const std::string> names;
  std::size_t chosen = 0;

  const WatchedLog& log() const { return logs[chosen]; }
};

inline Line known(const std::string& text, Style style = {}) {
  return text.empty() ? muted(kUnknown) : Line(text, style);
}

// At most `room` wide. It keeps the end, by which paths differ.
inline Line tail_of(const Line& line, int room) {
  if (line.width() <= room) return line;
  return room < 1 ? Line() : muted("…") + line.part(line.width() - room + 1, line.width());
}

Line status_line(const WatchedLog& log);
Line value_line(double value, Style style = {});

// An element with the height that it needs.
struct Band {
  Element element;
  int height = 0;
};

// The status, the gauges, the times and the last values, which with `tiles` get a panel each.
Band status_band(const WatchedLog& log, const Line& title, int width, bool tiles);

// What is wrong with the run or its log, in at most `size.height` lines.
Band warning_band(const WatchedLog& log, Size size);

Element runs_panel(const Overlay& overlay, const Line& note, Size size);

// The main chart has a `note` and names the runs.
Element chart_panel(const Overlay& overlay, const PlotOptions& options, const Plot& plot, const Line& note, Size size);

// Reads only the rows that are in sight. The metric comes first among its columns.
Element history_panel(const runlog::Run& run, const Metric& metric, Scroll& scroll, Size size);

// With `whole`, also the path and every warning.
Element details_panel(const WatchedLog& log, bool whole, Scroll& scroll, Size size);

}  // namespace assay::tui
