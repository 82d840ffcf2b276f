#include <fmt/format.h>

#include "tui/training/panels.h"
#include "tui/training/wording.h"

namespace assay::tui {

Element details_panel(const WatchedLog& log, bool whole, Scroll& scroll, Size size) {
  constexpr int kLabelWidth = 11;
  const Size room = inside(size);
  const runlog::Summary& summary = log.summary();
  Lines lines;
  const auto add = [&](std::string_view label, const Line& text) {
    const Line start = muted(label).fitted(kLabelWidth);
    append(lines, whole ? wrap(text, room.width, start) : Lines{start + text});
  };

  for (const Detail& detail : details_of(summary)) add(detail.label, known(detail.text));
  add("Log", whole ? Line(log.name()) : tail_of(log.name(), room.width - kLabelWidth));
  if (const std::string parts = parts_of(summary.loss); !parts.empty()) add("Loss", parts);
  if (const std::string parts = parts_of(summary.val_loss); !parts.empty()) add("Val loss", parts);
  if (whole) {
    if (!log.problem.empty()) add("Problem", {log.problem, Tone::bad});
    for (const std::string& warning : summary.warnings) add("Warning", {warning, Tone::warning});
  }
  add("Skipped", counted(summary.skipped.count, "line"));
  for (const runlog::Skipped::Line& line : summary.skipped.first)
    add("", muted(fmt::format("{}: ", line.number)) + line.text);

  const Lines shown = whole ? scroll.window(lines, room.height) : lines;
  const bool cut_short = !whole && static_cast<int>(lines.size()) > room.height;
  const Line foot = whole ? scroll.hidden() : cut_short ? muted("more: ") + Line("d", bold(Tone::accent)) : Line();
  return panel(size, {.title = heading("Details"), .foot = foot}, shown);
}

}  // namespace assay::tui
