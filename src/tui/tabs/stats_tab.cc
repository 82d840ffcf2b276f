#include <algorithm>
#include <utility>

#include "tui/tabs/charts.h"
#include "tui/tabs/tabs.h"
#include "tui/widgets/scroll.h"

namespace assay::tui {
namespace {

constexpr int kLeastWidth = 40;
constexpr int kLeastHeight = 5;
constexpr int kGoodHeight = 9;

class StatsTab : public Tab {
 public:
  explicit StatsTab(const Status& status) : status_(status) {}

  std::string name() const override { return "Stats"; }
  std::vector<KeyHint> hints() const override { return {{"↑↓", "scroll"}}; }
  bool press(const Key& key) override { return scroll_.press(key); }

  Element draw(Size size) override {
    const std::vector<Chart> charts = charts_of(status_);
    const int count = static_cast<int>(charts.size());
    int columns = size.width >= 2 * kLeastWidth ? 2 : 1;
    if (size.width >= 4 * kLeastWidth && count / 2 * kGoodHeight > size.height) columns = 4;
    const int rows = (count + columns - 1) / columns;
    const bool scrolls = rows * kLeastHeight > size.height;
    const int height = size.height - (scrolls ? 1 : 0);
    const int shown = std::clamp(height / kLeastHeight, 1, rows);
    const int first = scroll_.first(rows, shown);

    ftxui::Elements elements;
    for (int row = 0; row < shown; ++row) {
      const Size part{size.width, height * (row + 1) / shown - height * row / shown};
      elements.push_back(chart_row(std::span(charts).subspan((first + row) * columns), columns, status_.history, part));
    }
    if (scrolls) {
      elements.push_back(block({size.width, 1}, {spread({}, scroll_.hidden() + muted(" more rows "), size.width)}));
    }
    return ftxui::vbox(std::move(elements));
  }

 private:
  const Status& status_;
  Scroll scroll_;
};

}  // namespace

std::unique_ptr<Tab> stats_tab(const Status& status) { return std::make_unique<StatsTab>(status); }

}  // namespace assay::tui
