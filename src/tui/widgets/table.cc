#include "tui/widgets/table.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tui/widgets/bars.h"

namespace assay::tui {
namespace {

constexpr int kWidestGap = 4;
constexpr int kWantedBarWidth = 16;

}  // namespace

Lines table(const std::vector<Column>& columns, const std::vector<Row>& rows, Size size, Scroll& scroll,
            std::optional<int> selected) {
  Row titles;
  std::vector<int> widths;
  for (const Column& column : columns) {
    titles.push_back({muted(column.title)});
    widths.push_back(std::max(titles.back().text.width(), column.least_width));
  }
  for (const Row& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      widths[at] = std::max(widths[at], row[at].share ? kWantedBarWidth : row[at].text.width());
    }
  }
  const int gaps = std::max(static_cast<int>(columns.size()) - 1, 1);
  const int spare = size.width - std::reduce(widths.begin(), widths.end());
  const int gap = std::clamp(spare / gaps, 1, kWidestGap);
  for (std::size_t at = 0; at < columns.size(); ++at) {
    if (columns[at].flexible) widths[at] = std::max(widths[at] + spare - gap * gaps, 1);
  }

  const auto line_of = [&](const Row& row) {
    Line line;
    for (std::size_t at = 0; at < row.size(); ++at) {
      if (at > 0) line += Line::repeat(" ", gap);
      const Entry& entry = row[at];
      line += entry.share ? bar(entry.share, widths[at], entry.tone) : entry.text.fitted(widths[at], columns[at].align);
    }
    return line;
  };
  Lines lines{line_of(titles)};
  const int room = size.height - 1;
  if (selected) scroll.reveal(*selected, room);
  const int first = scroll.first(static_cast<int>(rows.size()), room);
  for (int at = first; at < first + room && std::cmp_less(at, rows.size()); ++at) {
    const Line line = line_of(rows[at]);
    lines.push_back(at == selected ? line.fitted(size.width).restyled(inverted(Tone::accent)) : line);
  }
  return lines;
}

}  // namespace assay::tui
