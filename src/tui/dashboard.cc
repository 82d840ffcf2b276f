#include "tui/dashboard.h"

#include <array>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <exception>
#include <mutex>
#include <utility>

#include "tui/dashboard_view.h"
#include "tui/screen/full_screen.h"
#include "tui/training/watchlist.h"

namespace assay {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kWhileLoading{100};
constexpr std::chrono::milliseconds kOtherwise{500};

std::string time_of_day() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 16> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%H:%M:%S", &local)};
}

// Touches `view` only through what it posts.
void poll(const DashboardSource& source, tui::Workers& workers, tui::DashboardView* view, const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any sleeper;
  std::string lost_since;
  Clock::time_point lost_at;
  while (!stop.stop_requested()) {
    bool loading = false;
    try {
      Status status = source.status(stop);
      loading = !status.startup.ready && !status.startup.failure;
      lost_since.clear();
      workers.post([view, fresh = std::move(status)]() mutable { view->show(std::move(fresh)); });
    } catch (const std::exception& error) {
      if (lost_since.empty()) {
        lost_since = time_of_day();
        lost_at = Clock::now();
      }
      const tui::Outage outage{error.what(), lost_since, std::chrono::duration<double>(Clock::now() - lost_at).count()};
      workers.post([view, outage] { view->show(outage); });
    }
    std::unique_lock lock(mutex);
    sleeper.wait_for(lock, stop, loading ? kWhileLoading : kOtherwise, [] { return false; });
  }
}

}  // namespace

bool can_show_dashboard() { return tui::has_terminal(); }

void show_dashboard(const DashboardOptions& options, const std::stop_token& close) {
  tui::FullScreen screen;
  tui::Workers& workers = screen.workers();
  tui::DashboardView view(options, workers);
  workers.start(
      [&options, &workers, shown = &view](const std::stop_token& stop) { poll(options.source, workers, shown, stop); });
  if (options.training != nullptr) {
    workers.start([&](const std::stop_token& stop) { options.training->follow(stop, [&] { workers.post([] {}); }); });
  }
  // Whether a server outlives its terminal is for SIGHUP to decide. A mere view of one has no reason to.
  screen.run(view, close, [&] {
    if (!options.owns_server) options.on_quit();
  });
}

}  // namespace assay
