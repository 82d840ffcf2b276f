#include "tui/training/training_tab.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <utility>

#include "tui/training/panels.h"
#include "tui/training/wording.h"

namespace assay::tui {
namespace {

constexpr std::array kSmoothings{0.0, 0.6, 0.9, 0.99};
constexpr Size kRoomy{140, 36};  // From here on, the figures get tiles and other metrics get charts.
constexpr int kLeastChartHeight = 9;
constexpr int kLeastTableHeight = 5;

enum class Pane { all, chart, history, details };
enum class Sides { both, training, validation };

// The neighbour of `current`, round the ends.
template <class Item>
Item neighbour(const std::vector<Item>& items, const Item& current, bool forward) {
  if (items.empty()) return current;
  const std::size_t index = std::ranges::find(items, current) - items.begin();
  return items[(index + (forward ? 1 : items.size() - 1)) % items.size()];
}

class TrainingTab : public Tab {
 public:
  explicit TrainingTab(Watchlist& logs) : logs_(logs) {}

  std::string name() const override { return "Training"; }

  std::vector<KeyHint> hints() const override {
    std::vector<KeyHint> hints;
    if (pane_ != Pane::all) hints.push_back({"esc", "back"});
    if (runs_.size() > 1) hints.push_back({"r", "run"});
    hints.insert(
        hints.end(),
        {{"m", "metric"}, {"s", "smooth"}, {"l", "log"}, {"c h d", "enlarge"}, {"↑↓", "scroll"}, {"v", "train/val"}});
    return hints;
  }

  bool press(const Key& key) override {
    const auto toggle = [&](Pane pane) { pane_ = pane_ == pane ? Pane::all : pane; };
    if (key.is('m') || key.is('M')) {
      chosen_metric_ = metric_ = neighbour(metrics_, metric_, key.is('m'));
    } else if (key.is('r') || key.is('R')) {
      run_ = neighbour(runs_, run_, key.is('r'));
      history_ = Scroll(Scroll::Rest::end);
    } else if (key.is('s')) {
      smoothing_ = (smoothing_ + 1) % kSmoothings.size();
    } else if (key.is('l')) {
      logarithmic_ = !logarithmic_;
    } else if (key.is('v')) {
      sides_ = neighbour({Sides::both, Sides::training, Sides::validation}, sides_, true);
    } else if (key.is('c')) {
      toggle(Pane::chart);
    } else if (key.is('h')) {
      toggle(Pane::history);
    } else if (key.is('d')) {
      toggle(Pane::details);
    } else if (key.kind == Key::escape && pane_ != Pane::all) {
      pane_ = Pane::all;
    } else {
      return (pane_ == Pane::details ? details_ : history_).press(key);
    }
    return true;
  }

  Element draw(Size size) override {
    logs_.try_read([&](Logs logs, std::uint64_t revision) { drawn_ = lay_out(overlay_of(logs, revision), size); });
    return drawn_ ? drawn_ : panel(size, {}, {muted("Reading…")});
  }

 private:
  // Brings what the keys choose from up to date, and gives the page of runs that has the chosen one.
  Overlay overlay_of(Logs logs, std::uint64_t revision) {
    const bool changed = std::exchange(revision_, revision) != revision;
    if (changed) {
      names_ = short_names(logs);
      runs_.clear();
      for (const WatchedLog& log : logs) runs_.push_back(log.follower.source().path.string());
    }
    const std::size_t chosen = static_cast<std::size_t>(std::ranges::find(runs_, run_) - runs_.begin()) % runs_.size();
    run_ = runs_[chosen];
    const std::size_t first = chosen - chosen % kRunTones.size();
    const std::size_t count = std::min(kRunTones.size(), logs.size() - first);
    const Overlay overlay{logs.subspan(first, count), std::span(names_).subspan(first, count), chosen - first};
    if (std::exchange(first_run_, first) != first || changed) {
      plots_.clear();
      metrics_ = metrics_of(overlay.logs);
      metric_ = std::ranges::count(metrics_, chosen_metric_) > 0 ? chosen_metric_ : metrics_.front();
    }
    return overlay;
  }

  Element lay_out(const Overlay& overlay, Size size) {
    const WatchedLog& log = overlay.log();
    const bool roomy = size.width >= kRoomy.width && size.height >= kRoomy.height;
    const bool several = runs_.size() > 1;
    ftxui::Elements bands;
    const auto add = [&](const Band& band) {
      const int height = std::clamp(band.height, 0, std::max(size.height, 0));
      bands.push_back(band.element | ftxui::size(ftxui::HEIGHT, ftxui::EQUAL, height));
      size.height -= height;
    };

    if (pane_ == Pane::all && roomy && several) {
      const int height = static_cast<int>(overlay.logs.size()) + 3;
      const Line note =
          muted(fmt::format("{} to {} of {}", first_run_ + 1, first_run_ + overlay.logs.size(), runs_.size()));
      add({runs_panel(overlay, runs_.size() > kRunTones.size() ? note : Line(), {size.width, height}), height});
    }
    if (pane_ == Pane::all || size.height >= kRoomy.height / 2) {
      Line title = heading(log.name());
      if (several) {
        title = Line(letter_of(overlay.chosen) + " ", bold(kRunTones[overlay.chosen])) +
                heading(overlay.names[overlay.chosen]) +
                muted(fmt::format(" ({} of {})", first_run_ + overlay.chosen + 1, runs_.size()));
      }
      add(status_band(log, title, size.width, roomy));
    }
    if (pane_ != Pane::details)
      add(warning_band(log, {size.width, std::max(size.height / 5, log.problem.empty() ? 1 : 5)}));

    if (pane_ == Pane::history) {
      add({history_panel(log.run(), metric_, history_, size), size.height});
    } else if (pane_ == Pane::details) {
      add({details_panel(log, true, details_, size), size.height});
    } else {
      int below = std::min(std::max(size.height / 3, kLeastTableHeight + 1),
                           size.height - kLeastChartHeight - (several ? 1 : 0));
      if (pane_ == Pane::chart || below < kLeastTableHeight) below = 0;
      const Size charts{size.width, size.height - below};
      add({roomy && pane_ == Pane::all ? chart_group(overlay, charts) : main_chart(overlay, charts), charts.height});
      if (below > 0) add({tables(log, size), below});
    }
    return ftxui::vbox(std::move(bands));
  }

  Element tables(const WatchedLog& log, Size size) {
    const int side = size.width < 76 ? 0 : std::max(size.width / 3, 28);
    return ftxui::hbox({history_panel(log.run(), metric_, history_, {size.width - side, size.height}),
                        details_panel(log, false, details_, {side, size.height})});
  }

  // The chosen metric, and beside it those that come next.
  Element chart_group(const Overlay& overlay, Size size) {
    const int others = std::min({static_cast<int>(metrics_.size()) - 1, size.height / kLeastChartHeight, 3});
    if (others <= 0) return main_chart(overlay, size);
    const int side = size.width / 3;
    ftxui::Elements column;
    Metric metric = metric_;
    for (int index = 0; index < others; ++index) {
      metric = neighbour(metrics_, metric, true);
      const int height = size.height * (index + 1) / others - size.height * index / others;
      column.push_back(chart(overlay, {.metric = metric}, {}, {side, height}));
    }
    return ftxui::hbox({main_chart(overlay, {size.width - side, size.height}), ftxui::vbox(std::move(column))});
  }

  Element main_chart(const Overlay& overlay, Size size) {
    const PlotOptions options{.metric = metric_,
                              .smoothing = kSmoothings[smoothing_],
                              .logarithmic = logarithmic_,
                              .training = sides_ != Sides::validation,
                              .validation = sides_ != Sides::training};
    Lines notes;
    if (sides_ != Sides::both && metric_.validation)
      notes.emplace_back(options.training ? "training only" : "validation only", Tone::accent);
    if (options.smoothing > 0) notes.emplace_back(fmt::format("smoothed {}", options.smoothing), Tone::accent);
    if (logarithmic_) notes.emplace_back("log scale", Tone::accent);
    notes.push_back(muted(
        fmt::format("metric {} of {}", std::ranges::find(metrics_, metric_) - metrics_.begin() + 1, metrics_.size())));
    return chart(overlay, options, dotted(notes), size);
  }

  // A plot takes a pass over its runs, which a key that only scrolls must not repeat.
  Element chart(const Overlay& overlay, PlotOptions options, const Line& note, Size size) {
    constexpr std::size_t kMostPlots = 8;
    options.width = static_cast<std::size_t>(std::max(size.width - 11, 1)) * 2;
    auto found = std::ranges::find(plots_, options, &std::pair<PlotOptions, Plot>::first);
    if (found == plots_.end()) {
      if (plots_.size() == kMostPlots) plots_.pop_back();
      found = plots_.emplace(plots_.begin(), options, plot_of(overlay.logs, options));
    }
    return chart_panel(overlay, options, found->second, note, size);
  }

  Watchlist& logs_;

  // What the user has chosen.
  std::string run_;
  Metric chosen_metric_;
  Pane pane_ = Pane::all;
  Sides sides_ = Sides::both;
  std::size_t smoothing_ = 0;
  bool logarithmic_ = false;
  Scroll history_{Scroll::Rest::end};
  Scroll details_;

  // As of the last drawing, so that keys need not look at the logs.
  std::uint64_t revision_ = 0;
  std::vector<std::string> runs_;
  std::vector<std::string> names_;
  std::size_t first_run_ = 0;
  std::vector<Metric> metrics_;
  Metric metric_;  // The chosen one, if these runs have it.
  std::list<std::pair<PlotOptions, Plot>> plots_;
  Element drawn_;
};

}  // namespace

std::unique_ptr<Tab> training_tab(Watchlist& logs) { return std::make_unique<TrainingTab>(logs); }

}  // namespace assay::tui
