// Shows a `View` on the whole terminal. FTXUI lays it out, but the loop is ours: FTXUI's wakes many times a second and
// takes SIGINT and SIGTERM for itself, and this one sleeps until there is a key, a result or a resize.
#pragma once

#include <functional>
#include <stop_token>

#include "tui/screen/terminal.h"
#include "tui/screen/view.h"
#include "tui/screen/workers.h"

namespace assay::tui {

class FullScreen {
 public:
  // Gives the terminal back before it waits for the workers.
  ~FullScreen() { restore_terminal(); }

  // Posting to them redraws the screen.
  Workers& workers() { return workers_; }

  // Returns when `close` is requested. If the terminal goes away it calls `on_hang_up` once, and draws no more.
  void run(View& view, const std::stop_token& close, const std::function<void()>& on_hang_up);

 private:
  Terminal terminal_;
  Workers workers_{[this] { terminal_.wake(); }};
};

}  // namespace assay::tui
