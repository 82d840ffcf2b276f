// One metric's curves. Letters and symbols on them repeat what the colours say.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "tui/training/panels.h"
#include "tui/widgets/graph.h"

namespace assay::tui {
namespace {

constexpr const char* kValidationMark = "•";
constexpr const char* kNotFiniteMark = "×";
constexpr Tone kValidationTone = Tone::warning;

// A graph of a plot, on whose cells symbols can be written.
class Drawing {
 public:
  Drawing(const Plot& plot, const std::vector<Curve>& curves, Size size)
      : plot_(plot),
        lines_(graph(curves, {plot.first_x, plot.last_x, [&](double x) { return plot.x_label(x); }},
                     {plot.y.low, plot.y.high, [&](double level) { return plot.y_label(level); }}, size)) {
    if (lines_.empty()) return;
    const std::span<const Cell> top = lines_.front().cells();
    left_ = static_cast<int>(std::ranges::find(top, "┤", &Cell::glyph) - top.begin()) + 1;
    area_ = {lines_.front().width() - left_, static_cast<int>(lines_.size()) - 1};
  }

  const Lines& lines() const { return lines_; }

  // At the last finite point, and at others that lie `gap` cells apart. `shift` moves those along, so that curves that
  // coincide do not hide each other's symbols.
  void mark_along(const Trace& trace, const Line& symbol, int gap, int shift) {
    std::optional<int> next;
    for (const runlog::Point& point : trace.points | std::views::reverse) {
      if (!std::isfinite(point.y) || (next && column_of(point.x) > *next)) continue;
      next = column_of(point.x) - gap + (next ? 0 : shift);
      mark(point, symbol);
    }
  }

  void mark(runlog::Point point, const Line& symbol) {
    if (area_.width < 1 || area_.height < 1) return;
    const int level = cell_of((point.y - plot_.y.low) / (plot_.y.high - plot_.y.low), area_.height, 4);
    lines_[area_.height - 1 - level].overwrite(left_ + column_of(point.x), symbol);
  }

 private:
  static int cell_of(double share, int cells, int dots_each) {
    return static_cast<int>(std::lround(std::clamp(share, 0.0, 1.0) * (cells * dots_each - 1))) / dots_each;
  }

  int column_of(double x) const {
    return cell_of((x - plot_.first_x) / (plot_.last_x - plot_.first_x), area_.width, 2);
  }

  const Plot& plot_;
  Lines lines_;
  int left_ = 0;
  Size area_;
};

Lines curve_lines(const Overlay& overlay, const Plot& plot, Size size) {
  const bool alone = overlay.logs.size() == 1;
  const auto tone_of = [&](const Trace& trace) {
    return alone && trace.validation ? kValidationTone : kRunTones[trace.log];
  };
  // The chosen run is drawn last, over the others.
  std::vector<const Trace*> traces;
  traces.reserve(plot.traces.size());
  for (const Trace& trace : plot.traces) traces.push_back(&trace);
  std::ranges::stable_partition(traces, [&](const Trace* trace) { return trace->log != overlay.chosen; });

  std::vector<Curve> curves;
  for (const Trace* trace : traces) {
    Curve& curve = curves.emplace_back(Curve{.tone = tone_of(*trace)});
    for (const runlog::Point& point : trace->points) curve.points.push_back({point.x, point.y});
  }
  Drawing drawing(plot, curves, size);
  for (const Trace* trace : traces) {
    for (const runlog::Point& point : trace->points) {
      if (!std::isfinite(point.y))
        drawing.mark({point.x, plot.y.high}, {kNotFiniteMark, alone ? Tone::bad : tone_of(*trace)});
    }
  }
  for (const Trace* trace : traces) {
    if (!alone) {
      const Line letter(letter_of(trace->log, trace->validation), bold(tone_of(*trace)));
      drawing.mark_along(*trace, letter, 28, static_cast<int>(trace->log) * 4 + (trace->validation ? 2 : 0));
    } else if (trace->validation) {
      drawing.mark_along(*trace, {kValidationMark, kValidationTone}, 4, 0);
    }
  }
  return drawing.lines();
}

// Which curve is of training, and what else the chart has to explain.
Line key_of(const Overlay& overlay, const PlotOptions& options, const Plot& plot) {
  Lines parts;
  const bool alone = overlay.logs.size() == 1;
  for (const bool validation : {false, true}) {
    const auto trace = std::ranges::find(plot.traces, validation, &Trace::validation);
    if (!options.metric.validation || trace == plot.traces.end()) continue;
    const Line sample = !alone       ? Line(letter_of(trace->log, validation), bold(kRunTones[trace->log]))
                        : validation ? Line(kValidationMark, kValidationTone)
                                     : Line("⠒⠒", kRunTones[0]);
    parts.push_back(sample + muted(validation ? " validation" : " training"));
  }
  if (plot.has_not_finite)
    parts.push_back(Line(kNotFiniteMark, alone ? Tone::bad : Tone::plain) + muted(" NaN or inf"));
  if (plot.has_left_out) parts.push_back(muted("≤ 0 left out"));
  if (!plot.traces.empty()) parts.push_back(muted(fmt::format("by {}", plot.axis_name())));
  return dotted(parts);
}

// As many runs to a line as get a readable name.
Lines legend_of(const Overlay& overlay, int width) {
  const int runs = static_cast<int>(overlay.logs.size());
  const int across = std::clamp(width / 24, 1, runs);
  Lines lines;
  for (int index = 0; index < runs; ++index) {
    const WatchedLog& log = overlay.logs[index];
    const bool chosen = std::cmp_equal(index, overlay.chosen);
    const Line start = Line(chosen ? "▸" : " ") + Line(letter_of(index) + " ", bold(kRunTones[index]));
    const Line alarm(log.problem.empty() && log.summary().warnings.empty() ? "  " : " ▲  ", Tone::warning);
    const Line name(overlay.names[index], chosen ? bold(kRunTones[index]) : Style(kRunTones[index]));
    const Line entry = start + tail_of(name, width / across - start.width() - alarm.width()) + alarm;
    if (index % across == 0) lines.emplace_back();
    lines.back() += runs > across ? entry.fitted(width / across) : entry;
  }
  return lines;
}

std::string why_empty(const Overlay& overlay, const Plot& plot) {
  if (plot.has_left_out) return "No value is above 0, so none has a place on a log scale.";
  if (plot.has_not_finite) return "Every value is NaN or infinite.";
  const WatchedLog& log = overlay.log();
  if (log.follower.source().kind == runlog::Source::Kind::kAwaited) return "Waiting for a log at " + log.name();
  return log.run().rows.empty() ? "The log has no rows yet." : "The log has no points of this.";
}

}  // namespace

Element chart_panel(const Overlay& overlay, const PlotOptions& options, const Plot& plot, const Line& note, Size size) {
  const Size room = inside(size);
  Lines lines = overlay.logs.size() > 1 && !note.empty() ? legend_of(overlay, room.width) : Lines();
  const int height = room.height - static_cast<int>(lines.size());
  if (plot.has_finite) {
    append(lines, curve_lines(overlay, plot, {room.width, height}));
  } else {
    const Lines words = wrap({why_empty(overlay, plot), plot.has_not_finite ? Tone::bad : Tone::muted}, room.width);
    lines.resize(lines.size() + std::max((height - static_cast<int>(words.size())) / 2, 0));
    for (const Line& line : words) lines.push_back(Line::repeat(" ", (room.width - line.width()) / 2) + line);
  }
  return panel(size, {heading(options.metric.name), note, plot.has_finite ? key_of(overlay, options, plot) : Line()},
               lines);
}

}  // namespace assay::tui
