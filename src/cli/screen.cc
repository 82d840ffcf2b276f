#include "cli/screen.h"

#include <fmt/format.h>

#include "cli/log.h"

namespace assay {

Screen::Showing Screen::open(DashboardOptions options) {
  const std::scoped_lock lock(mutex_);
  if (close_.stop_requested()) return nullptr;
  // The log falls silent here and now, before the caller's next line.
  auto show = [options = std::move(options), close = close_.get_token(),
               quiet = std::make_unique<LogOffScreen>()]() mutable {
    try {
      show_dashboard(options, close);
      quiet.reset();
    } catch (const std::exception& error) {
      quiet.reset();
      log_warning(fmt::format("The dashboard has stopped ({}); the server goes on", error.what()));
    }
  };
  closed_ = std::async(std::launch::async, std::move(show));
  return Showing(this);
}

void Screen::Closer::operator()(Screen* screen) const {
  screen->close_.request_stop();
  screen->closed_.wait();
}

void Screen::close() {
  const std::scoped_lock lock(mutex_);
  close_.request_stop();
  if (closed_.valid()) closed_.wait_for(std::chrono::seconds(2));
}

}  // namespace assay
