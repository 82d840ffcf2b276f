#include <fmt/format.h>

#include <algorithm>

#include "tui/tabs/tabs.h"
#include "tui/widgets/figures.h"
#include "tui/widgets/table.h"

namespace assay::tui {
namespace {

constexpr int kBesideName = 60;

class ModelsTab : public Tab {
 public:
  explicit ModelsTab(const Status& status) : status_(status) {}

  std::string name() const override { return "Models"; }
  std::vector<KeyHint> hints() const override { return {{"↑↓", "scroll"}}; }
  bool press(const Key& key) override { return scroll_.press(key); }

  Element draw(Size size) override {
    Frame frame{.title = heading("Models on disk")};
    if (status_.models.empty()) {
      return panel(size, frame, wrap(muted("None is listed. `assay pull MODEL` downloads one."), inside(size).width));
    }
    std::vector<Row> rows;
    double bytes = 0;
    int width = 0;  // No wider than it need be, so that a name stays near its figures.
    for (const DiskModel& model : status_.models) {
      rows.push_back({{model.served ? Line("● " + model.name, bold(Tone::accent)) : Line("  " + model.name)},
                      {show_bytes(model.bytes)},
                      {muted(model.format)},
                      {verdict_line(model.verdict)}});
      bytes += model.bytes;
      width = std::max(width, rows.back().front().text.width() + kBesideName);
    }
    const Lines lines = table({{"  MODEL", Align::left, true}, {"SIZE", Align::right}, {"FORMAT"}, {"VERDICT"}}, rows,
                              {std::min(width, inside(size).width), inside(size).height}, scroll_);
    frame.note = dotted({fmt::format("{} {}", rows.size(), rows.size() == 1 ? "model" : "models"), show_bytes(bytes)});
    frame.foot = scroll_.hidden();
    return panel(size, frame, lines);
  }

 private:
  const Status& status_;
  Scroll scroll_;
};

}  // namespace

std::unique_ptr<Tab> models_tab(const Status& status) { return std::make_unique<ModelsTab>(status); }

}  // namespace assay::tui
