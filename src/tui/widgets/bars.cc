#include "tui/widgets/bars.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace assay::tui {

Line bar(std::optional<double> share, int width, Tone tone) {
  if (width <= 0) return {};
  const int full = share > 0.0 ? std::max(1, static_cast<int>(std::min(*share, 1.0) * width)) : 0;
  return Line::repeat("■", full, tone) + Line::repeat("·", width - full, Tone::faint);
}

Line sparkline(std::span<const double> values, int width, Tone tone) {
  constexpr std::array kLevels{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::size_t cells = std::min<std::size_t>(values.size(), std::max(width, 0));
  double greatest = 0;
  for (const double value : values) greatest = std::max(greatest, value);
  Line line;
  for (std::size_t cell = 0; cell < cells; ++cell) {
    const auto start_of = [&](std::size_t index) { return values.begin() + index * values.size() / cells; };
    const double share = *std::max_element(start_of(cell), start_of(cell + 1)) / greatest;
    line += Line(kLevels[share > 0 ? std::lround(share * (kLevels.size() - 1)) : 0], tone);
  }
  return line;
}

}  // namespace assay::tui
