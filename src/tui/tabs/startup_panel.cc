#include "tui/tabs/startup_panel.h"

#include <fmt/format.h>

#include <algorithm>

#include "tui/widgets/bars.h"
#include "tui/widgets/figures.h"

namespace assay::tui {
namespace {

constexpr int kPhaseWidth = 23;
constexpr int kLabelWidth = 10;
constexpr int kWidestDetails = 90;

Line phase_line(const StartupView& startup, std::size_t index) {
  const PhaseView& phase = startup.phases[index];
  const auto line = [&](const char* symbol, Tone tone, Style name, const Line& seconds) {
    return spread(Line(symbol, tone) + " " + Line(kPhaseNames[index], name), seconds, kPhaseWidth);
  };
  const std::string seconds = show_seconds(phase.seconds);
  switch (phase.state) {
    case PhaseState::running:
      return line("▸", Tone::accent, bold(Tone::accent), {seconds, Tone::accent});
    case PhaseState::done:
      return line("✓", Tone::good, {}, muted(seconds));
    case PhaseState::failed:
      return line("✗", Tone::bad, bold(Tone::bad), {seconds, Tone::bad});
    case PhaseState::pending:
      break;
  }
  return line("○", Tone::faint, Tone::muted, {});
}

Line labelled(std::string_view label, const Line& left, const Line& right, int width) {
  return heading(label).fitted(kLabelWidth) + spread(left, right, width - kLabelWidth);
}

Line bar_line(std::string_view label, std::optional<double> share, Tone tone, const Line& figure, int width) {
  return labelled(label, bar(share, width - kLabelWidth - figure.width() - 1, tone), figure, width);
}

Line percent(std::optional<double> share) { return Line(show_share(share)).fitted(4, Align::right); }

std::string part_of(std::uint64_t done, std::uint64_t total) {
  return total == 0 ? show_bytes(done) : show_bytes(done) + " of " + show_bytes(total);
}

Line rate_of(const Pace& pace) {
  const std::optional<double> rate = pace.bytes_per_second;
  if (!rate) return {};
  return *rate >= 1e8 ? fmt::format("{:.2f} GB/s", *rate / 1e9) : show_bytes(rate) + "/s";
}

Line pace_of(const Pace& pace, bool running) {
  if (!running || !(pace.seconds_left > 0.0)) return rate_of(pace);
  const double left = *pace.seconds_left;
  return dotted(
      {rate_of(pace), (left < 59 ? fmt::format("{:.0f} s", std::max(left, 1.0)) : show_seconds(left)) + " left"});
}

Lines download_lines(const DownloadView& download, bool running, int width) {
  const FileDownloading& file = download.file;
  const std::optional<double> share = share_of(file.done, file.total);
  return {labelled("Download", file.file, {}, width), bar_line("", share, Tone::second, percent(share), width),
          labelled("", muted(part_of(file.done, file.total)), pace_of(download.pace, running), width)};
}

Lines preflight_lines(const Preflight& preflight, int width) {
  const std::uint64_t needed = preflight.weight_bytes + preflight.kv_bytes;
  const Line outcome = needed <= preflight.free_bytes                   ? Line("✓ fits", Tone::good)
                       : preflight.weight_bytes <= preflight.free_bytes ? Line("! tight", Tone::warning)
                                                                        : Line("✗ short", Tone::bad);
  return {
      labelled("Preflight", show_bytes(preflight.weight_bytes) + " weights + " + show_bytes(preflight.kv_bytes) + " KV",
               outcome, width),
      labelled("", muted(show_bytes(preflight.free_bytes) + " of " + preflight.memory + " free"), {}, width)};
}

Lines weight_lines(const WeightsView& weights, bool running, int width) {
  const WeightsRead& read = weights.read;
  const std::optional<double> shard = share_of(read.shard_done, read.shard_total);
  const Line layer = read.layer ? fmt::format("  layer {}/{}", *read.layer + 1, read.layers) : "";
  const Line widest_layer = fmt::format("  layer {0}/{0}", read.layers);
  return {
      bar_line("Weights", weights.eased, Tone::accent, percent(share_of(read.done, read.total)), width),
      labelled("", muted(part_of(read.done, read.total)), pace_of(weights.pace, running), width),
      bar_line("Shard", shard, Tone::second, percent(shard) + layer.fitted(widest_layer.width(), Align::right), width),
      labelled("", Line(fmt::format("{}/{} ", read.shard + 1, read.shards)) + muted(read.shard_name), {}, width)};
}

Lines memory_lines(const std::vector<std::uint64_t>& memory, int width) {
  const std::vector<double> readings(memory.begin(), memory.end());
  const Line newest = show_bytes(memory.back());
  return {labelled("Memory", sparkline(readings, width - kLabelWidth - newest.width() - 1, Tone::good), newest, width)};
}

// At most twelve.
Lines detail_lines(const StartupView& startup, int width) {
  Lines lines;
  const auto add = [&](const Lines& more) {
    if (!lines.empty()) lines.emplace_back();
    append(lines, more);
  };
  const bool running = !startup.ready && !startup.failure;
  if (startup.download) add(download_lines(*startup.download, running, width));
  if (startup.preflight) add(preflight_lines(*startup.preflight, width));
  if (startup.weights) add(weight_lines(*startup.weights, running, width));
  if (!startup.memory.empty()) {
    if (!startup.download || !startup.weights) {
      add(memory_lines(startup.memory, width));
    } else {
      append(lines, memory_lines(startup.memory, width));
    }
  }
  return lines;
}

Frame frame_of(const StartupView& startup) {
  const std::string seconds = show_seconds(startup.seconds);
  const Line outcome = startup.failure ? Line("failed after " + seconds, Tone::bad)
                       : startup.ready ? Line("ready in " + seconds, Tone::good)
                                       : Line(seconds, Tone::accent);
  return {.title =
              dotted({heading(fmt::format("Start-up {}/{}", startup.phases_done(), startup.phases.size())), outcome})};
}

}  // namespace

Element startup_panel(const StartupView& startup, Size size) {
  const Size room = inside(size);
  const bool full = size.height >= kFullStartupHeight;
  Frame frame = frame_of(startup);
  Lines lines(full ? startup.phases.size() : kShortStartupHeight - 2);
  const Line gap = Line::repeat(" ", std::max((room.width - 3 * kPhaseWidth) / 2, 1));
  for (std::size_t index = 0; index < startup.phases.size(); ++index) {
    lines[index % lines.size()] += (index < lines.size() ? Line() : gap) + phase_line(startup, index);
  }
  if (full) {
    const Line divider(room.width >= 90 ? "  │  " : " │ ", Tone::faint);
    Lines details = detail_lines(startup, std::min(room.width - kPhaseWidth - divider.width(), kWidestDetails));
    details.resize(lines.size());
    for (std::size_t row = 0; row < lines.size(); ++row) lines[row] += divider + details[row];
  } else if (startup.weights) {
    frame.note =
        dotted({muted(show_bytes(startup.weights->read.done)), rate_of(startup.weights->pace).restyled(Tone::muted)});
  }
  return panel(size, frame, lines);
}

}  // namespace assay::tui
