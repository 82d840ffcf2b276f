#include "tui/widgets/graph.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace assay::tui {
namespace {

constexpr int kLabelWidth = 6;  // At least, so that the graphs of a column line up.

// Dots count from the bottom left.
class Dots {
 public:
  explicit Dots(Size size) : size_(size), cells_(static_cast<std::size_t>(size.width) * size.height) {}

  void plot(const Curve& curve, const Axis& x_axis, const Axis& y_axis) {
    bool joined = false;
    int last_x = 0;
    int last_y = 0;
    for (const Point& point : curve.points) {
      if (!point.y || !std::isfinite(*point.y) || !(point.x >= x_axis.low && point.x <= x_axis.high)) {
        joined = false;
        continue;
      }
      const int x = place(point.x, x_axis, size_.width * 2);
      const int y = place(*point.y, y_axis, size_.height * 4);
      const int steps = joined ? std::max(x - last_x, 1) : 1;
      const int start = joined ? last_y : y;
      for (int step = 1, before = start; step <= steps; ++step) {
        const int level = start + (y - start) * step / steps;
        if (curve.filled) {
          column(x - steps + step, 0, level, curve.tone);
        } else {
          column(x - steps + step, std::min(before, level), std::max(before, level), curve.tone);
        }
        before = level;
      }
      joined = true;
      last_x = x;
      last_y = y;
    }
  }

  // Rows count from the top.
  Line row(int index) const {
    Line line;
    std::string run;
    Tone tone = Tone::plain;
    for (int x = 0; x < size_.width; ++x) {
      const Pattern& cell = cells_[(size_.height - 1 - index) * size_.width + x];
      if (cell.dots == 0) {
        run += ' ';
        continue;
      }
      if (cell.tone != tone) {
        line += Line(run, tone);
        run.clear();
        tone = cell.tone;
      }
      // U+2800 plus the dots, in UTF-8.
      run += {'\xE2', static_cast<char>(0xA0 | cell.dots >> 6), static_cast<char>(0x80 | (cell.dots & 0x3F))};
    }
    return line + Line(run, tone);
  }

 private:
  struct Pattern {
    std::uint8_t dots = 0;
    Tone tone = Tone::plain;
  };

  static int place(double value, const Axis& axis, int dots) {
    const double share = (value - axis.low) / (axis.high - axis.low);
    return share > 0 ? static_cast<int>(std::lround(std::min(share, 1.0) * (dots - 1))) : 0;
  }

  void column(int x, int low, int high, Tone tone) {
    constexpr std::array<std::array<std::uint8_t, 4>, 2> kBits{{{0x40, 0x04, 0x02, 0x01}, {0x80, 0x20, 0x10, 0x08}}};
    for (int y = low; y <= high; ++y) {
      Pattern& cell = cells_[y / 4 * size_.width + x / 2];
      cell.dots |= kBits[x % 2][y % 4];
      cell.tone = tone;
    }
  }

  Size size_;
  std::vector<Pattern> cells_;
};

Line x_labels(const Axis& axis, int width) {
  const Line middle = width >= 30 ? muted(axis.label((axis.low + axis.high) / 2)) : Line();
  return spread(muted(axis.label(axis.low)).fitted((width - middle.width()) / 2) + middle, muted(axis.label(axis.high)),
                width);
}

}  // namespace

double round_up(double value) {
  if (!(value > 0) || !std::isfinite(value)) return 1;
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double digit : {1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0}) {
    if (digit * power >= value) return digit * power;
  }
  return 10 * power;
}

Lines graph(const std::vector<Curve>& curves, const Axis& x, const Axis& y, Size size) {
  const int height = size.height - (x.label ? 1 : 0);
  if (height < 1) return {};
  Lines labels(height);
  labels.back() = muted(y.label(y.low));
  labels.front() = muted(y.label(y.high));
  if (height >= 7) labels[(height - 1) / 2] = muted(y.label((y.low + y.high) / 2));
  int margin = kLabelWidth;
  for (const Line& label : labels) margin = std::max(margin, label.width());
  const int width = size.width - margin - 1;
  if (width < 1) return {};

  Dots dots({width, height});
  for (const Curve& curve : curves) dots.plot(curve, x, y);
  Lines lines;
  for (int row = 0; row < height; ++row) {
    const Line tick(labels[row].empty() ? "│" : "┤", Tone::faint);
    lines.push_back(labels[row].fitted(margin, Align::right) + tick + dots.row(row));
  }
  if (x.label) lines.push_back(Line::repeat(" ", margin + 1) + x_labels(x, width));
  return lines;
}

}  // namespace assay::tui
