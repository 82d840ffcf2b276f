#include <fmt/format.h>

#include "tui/screen/tab_set.h"
#include "tui/tabs/tabs.h"
#include "tui/widgets/figures.h"
#include "tui/widgets/scroll.h"

namespace assay::tui {
namespace {

constexpr int kKeyWidth = 20;

class HelpTab : public Tab {
 public:
  HelpTab(const TabSet& tabs, bool owns_server) : tabs_(tabs), owns_server_(owns_server) {}

  std::string name() const override { return "Help"; }
  std::vector<KeyHint> hints() const override { return {{"↑↓", "scroll"}}; }
  bool press(const Key& key) override { return scroll_.press(key); }

  Element draw(Size size) override {
    const int width = inside(size).width;
    Lines lines;
    const auto add = [&](const Line& label, const Line& text) {
      append(lines, wrap(text, width, label.fitted(kKeyWidth)));
    };
    const auto key = [&](std::string_view keys, const Line& action) { add({keys, bold(Tone::accent)}, action); };
    key(fmt::format("1 to {}", tabs_.all().size()), "Show that tab");
    key("tab  shift-tab  ←→", "Show the next tab, or the one before");
    key("pgup pgdn home end", "Move by a page, or to either end");
    key("?", "Show this help");
    key("^Z", owns_server_ ? "Suspend the server, until fg or bg" : "Suspend");
    key("q  ^C", owns_server_ ? "Stop the server" : "Leave; the server goes on");
    lines.emplace_back();
    for (const auto& tab : tabs_.all()) {
      if (tab.get() == this) continue;
      add(heading(tab->name()), hint_line(tab->hints()));
      if (!tab->takes_text()) continue;
      add({}, hint_line({{"←→ ^A ^E", "move"}, {"^W ^U ^K", "delete a word, or to an end"}}));
      add({}, muted("q, ? and digits are text here; tab leaves"));
    }
    lines.emplace_back();
    add(Line(kUnknown), muted("No reading. In a graph it is a gap, and 0 is a dot."));
    const Lines shown = scroll_.window(lines, inside(size).height);
    return panel(size, {.title = heading("Keys"), .note = muted("^ is Ctrl"), .foot = scroll_.hidden()}, shown);
  }

 private:
  const TabSet& tabs_;
  bool owns_server_;
  Scroll scroll_;
};

}  // namespace

std::unique_ptr<Tab> help_tab(const TabSet& tabs, bool owns_server) {
  return std::make_unique<HelpTab>(tabs, owns_server);
}

}  // namespace assay::tui
