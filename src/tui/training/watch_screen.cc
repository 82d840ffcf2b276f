#include "tui/training/watch_screen.h"

#include "base/error.h"
#include "tui/screen/full_screen.h"
#include "tui/training/watch_view.h"
#include "tui/training/watchlist.h"

namespace assay::tui {

void show_training(Watchlist& logs, std::stop_source& close) {
  const auto quit = [&] { close.request_stop(); };
  WatchView view(logs, quit);
  FullScreen screen;
  Workers& workers = screen.workers();
  workers.start([&](const std::stop_token& stop) {
    logs.follow(stop, [&] {
      if (const std::string refusal = logs.refusal(); !refusal.empty()) throw InputError("{}", refusal);
      workers.post([] {});
    });
  });
  screen.run(view, close.get_token(), quit);
}

}  // namespace assay::tui
