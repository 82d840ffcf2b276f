#include "cli/watch_svg.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/file.h"
#include "certify/report_markup.h"
#include "tui/training/plot.h"
#include "tui/training/wording.h"
#include "tui/widgets/text.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

constexpr int kWidth = 960;
constexpr int kMargin = 24;
constexpr int kLineHeight = 20;
constexpr std::size_t kMostCharts = 7;
constexpr std::array<std::string_view, 8> kColors{"#0b6fc2", "#d2600a", "#12875a", "#8a4fc7",
                                                  "#b8336a", "#7a6a00", "#00859b", "#555f6d"};
constexpr std::string_view kDashes = "6 4";

struct Box {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
};

// Valid characters of XML, at most `cells` wide.
std::string fitted(std::string_view text, int cells) {
  const tui::Line line = tui::Line(text).cut(cells);
  std::string result;
  for (const tui::Cell& cell : line.cells()) {
    const bool forbidden = cell.glyph().starts_with("\uFFFE") || cell.glyph().starts_with("\uFFFF");
    result += forbidden ? "\uFFFD" : cell.glyph();
  }
  return result;
}

// A lone run's validation curve has a colour of its own.
std::string_view color_of(std::size_t log, bool validation, std::size_t logs) {
  return kColors[logs == 1 && validation ? 1 : log % kColors.size()];
}

class Chart {
 public:
  Chart(tui::Logs logs, const tui::Metric& metric, Box box)
      : logs_(logs),
        metric_(metric),
        box_(box),
        area_{box.left + 64, box.top + 30, box.width - 64 - 28, box.height - 30 - 48},
        plot_(tui::plot_of(logs, {.metric = metric, .width = static_cast<std::size_t>(area_.width)})) {}

  Markup draw() const {
    Markup svg = markup(R"(<text x="{}" y="{}" font-size="14" font-weight="bold">{}</text>)", area_.left, box_.top + 18,
                        fitted(metric_.name, area_.width / 9));
    if (plot_.has_finite) {
      svg += axes();
      for (const tui::Trace& trace : plot_.traces) svg += curve(trace);
    } else {
      svg += markup(R"(<text x="{}" y="{}">{}</text>)", area_.left, area_.top + kLineHeight,
                    plot_.has_not_finite ? "Every value is NaN or infinite." : "The log has no points of this.");
    }
    return markup("<g class=\"chart\">{}</g>\n", svg);
  }

 private:
  double x_of(double x) const {
    return area_.left + (x - plot_.first_x) / (plot_.last_x - plot_.first_x) * area_.width;
  }
  double y_of(double y) const { return area_.top + (plot_.y.high - y) / (plot_.y.high - plot_.y.low) * area_.height; }

  // The round values from `low` to `high`.
  static std::vector<double> ticks(double low, double high, double least_gap) {
    const double unit = tui::round_unit(least_gap);
    std::vector<double> values;
    const double first = std::ceil(low / unit - 1e-6);
    for (int index = 0; index < 16 && first + index <= high / unit + 1e-6; ++index)
      values.push_back((first + index) * unit);
    return values;
  }

  Markup axes() const {
    Markup svg;
    const int bottom = area_.top + area_.height;
    for (const double y : ticks(plot_.y.low, plot_.y.high, (plot_.y.high - plot_.y.low) * 26 / area_.height)) {
      svg += markup(R"(<path d="M{} {:.1f}h{}" stroke="#e3e6ea"/>)"
                    R"(<text class="y" x="{}" y="{:.1f}" dy="4" text-anchor="end">{}</text>)",
                    area_.left, y_of(y), area_.width, area_.left - 8, y_of(y), plot_.y_label(y));
    }
    const double gap =
        std::max((plot_.last_x - plot_.first_x) * 70 / area_.width, plot_.axis == runlog::Axis::kEpoch ? 1e-9 : 1);
    for (const double x : ticks(plot_.first_x, plot_.last_x, gap)) {
      svg += markup(R"(<path d="M{0:.1f} {1}v4" stroke="#8b939e"/>)"
                    R"(<text class="x" x="{0:.1f}" y="{1}" dy="17" text-anchor="middle">{2}</text>)",
                    x_of(x), bottom, plot_.x_label(x));
    }
    svg += markup(
        R"(<path d="M{} {}V{}h{}" fill="none" stroke="#8b939e"/><text x="{}" y="{}" text-anchor="middle">{}{}</text>)",
        area_.left, area_.top, bottom, area_.width, area_.left + area_.width / 2, bottom + 34, plot_.axis_name(),
        plot_.has_not_finite ? " (× marks NaN or infinity)" : "");
    return svg;
  }

  Markup curve(const tui::Trace& trace) const {
    const std::string_view color = color_of(trace.log, trace.validation, logs_.size());
    const bool dotted = trace.validation && trace.points.size() * 12 <= static_cast<std::size_t>(area_.width);
    std::string path;
    Markup marks;
    const runlog::Point* last = nullptr;
    bool joined = false;
    double next_cross = 0;
    for (const runlog::Point& point : trace.points) {
      const double x = x_of(point.x);
      if (!std::isfinite(point.y)) {
        joined = false;
        if (x < next_cross) continue;
        next_cross = x + 8;
        marks += markup(R"(<text x="{:.1f}" y="{}" text-anchor="middle" fill="{}">×</text>)", x, area_.top, color);
        continue;
      }
      // A line of no length shows as a dot, so a point between two gaps is not lost.
      path += fmt::format("{}{:.1f} {:.1f}{}", joined ? "L" : "M", x, y_of(point.y), joined ? "" : "h0");
      if (dotted || trace.points.size() == 1)
        marks += markup(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", x, y_of(point.y), color);
      joined = true;
      last = &point;
    }
    if (logs_.size() > 1 && last != nullptr) {
      marks += markup(R"(<text x="{:.1f}" y="{:.1f}" dx="5" dy="4" font-weight="bold" fill="{}">{}</text>)",
                      x_of(last->x), y_of(last->y), color, trace.log + 1);
    }
    return markup(R"(<path class="{}" d="{}" fill="none" stroke="{}" stroke-width="1.5" stroke-dasharray="{}"/>{})",
                  trace.validation ? "validation" : "training", path, color, trace.validation ? kDashes : "none",
                  marks);
  }

  tui::Logs logs_;
  const tui::Metric& metric_;
  Box box_;
  Box area_;  // Within the axes.
  tui::Plot plot_;
};

Markup legend_entry(int x, int y, std::string_view color, std::string_view dashes, const std::string& text) {
  return markup(
      R"(<path d="M{} {}h26" stroke="{}" stroke-width="2" stroke-dasharray="{}"/><text x="{}" y="{}">{}</text>)"
      "\n",
      x, y - 4, color, dashes, x + 34, y, text);
}

std::string picture_of(tui::Logs logs) {
  Markup body;
  int top = kMargin;
  const std::vector<std::string> names = tui::short_names(logs);
  for (std::size_t index = 0; index < logs.size(); ++index, top += kLineHeight) {
    const runlog::Summary& summary = logs[index].summary();
    std::string text = fmt::format("{} · {}", fitted(names[index], 70), name_of(summary.status));
    if (summary.loss) text += " · loss " + tui::show_value(summary.loss->value);
    if (!tui::parts_of(summary.loss).empty()) text += " (a sum of parts)";
    if (summary.best_val_loss) text += " · best validation loss " + tui::show_value(summary.best_val_loss->value);
    body += logs.size() > 1
                ? legend_entry(kMargin, top + 4, color_of(index, false, logs.size()), "none",
                               fmt::format("{}: {}", index + 1, text))
                : markup("<text x=\"{}\" y=\"{}\" font-weight=\"bold\">{}</text>\n", kMargin, top + 4, text);
  }
  for (const bool validation : {false, true}) {
    body += legend_entry(kMargin + (validation ? 110 : 0), top + 4,
                         logs.size() > 1 ? "#252a31" : color_of(0, validation, 1), validation ? kDashes : "none",
                         validation ? "validation" : "training");
  }
  top += kLineHeight;

  // The first metric gets the whole width, and the others come in pairs.
  const std::vector<tui::Metric> metrics = tui::metrics_of(logs);
  const int width = kWidth - kMargin;
  int bottom = top;
  const std::size_t count = std::min(metrics.size(), kMostCharts);
  for (std::size_t index = 0; index < count; ++index) {
    const bool right = index > 0 && index % 2 == 0;
    if (!right) top = bottom;
    const bool alone = index == 0 || (!right && index + 1 == count);
    const Box box{kMargin / 2 + (right ? width / 2 : 0), top, alone ? width : width / 2, index == 0 ? 380 : 240};
    body += Chart(logs, metrics[index], box).draw();
    bottom = top + box.height;
  }
  return markup(
             R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" role="img" )"
             R"(font-family="sans-serif" font-size="12" fill="#252a31" stroke-linecap="round" stroke-linejoin="round">)"
             "\n<title>Training curves</title>\n<rect width=\"{0}\" height=\"{1}\" fill=\"#fff\"/>\n{2}</svg>\n",
             kWidth, bottom + kMargin / 2, body)
      .html;
}

// Whether the first element, after any declaration and comments, is <svg>.
bool is_svg(std::string_view text) {
  text = text.substr(0, 1 << 16);
  if (text.starts_with("\uFEFF")) text.remove_prefix(3);
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (!text.starts_with("<?") && !text.starts_with("<!")) break;
    const std::string_view end = text.starts_with("<!--") ? "-->" : ">";
    const std::size_t found = text.find(end);
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + end.size());
  }
  return text.starts_with("<svg") && text.find_first_of(" \t\r\n>/") == 4;
}

}  // namespace

void check_svg_target(const fs::path& path) {
  if (path.empty() || path == "-") throw InputError("--svg needs the name of a file, such as curves.svg.");
  if (!fs::exists(path)) return;
  if (fs::is_regular_file(path) && (fs::is_empty(path) ? path.extension() == ".svg" : is_svg(MappedFile(path).text())))
    return;
  throw InputError("{} is there already and is no SVG picture; give --svg another name.", path.string());
}

void save_svg(const fs::path& path, tui::Logs logs) {
  check_svg_target(path);
  for (const tui::WatchedLog& log : logs) {
    for (const fs::path& file : runlog::files_of(log.follower.source())) {
      std::error_code absent;
      if (fs::equivalent(path, file, absent))
        throw InputError("{} is one of the logs; give --svg another name.", path.string());
    }
  }
  write_file_atomically(fs::exists(path) ? fs::canonical(path) : path, picture_of(logs));
}

}  // namespace assay
