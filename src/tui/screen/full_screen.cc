#include "tui/screen/full_screen.h"

#include <algorithm>
#include <chrono>
#include <ftxui/screen/terminal.hpp>

#include "tui/screen/painter.h"

namespace assay::tui {
namespace {

using Clock = std::chrono::steady_clock;

// Results that come faster than this, as an answer's tokens do, share a frame.
constexpr std::chrono::milliseconds kFrameTime{50};
constexpr Clock::time_point kNever = Clock::time_point::max();

std::optional<int> milliseconds_until(Clock::time_point time) {
  if (time == kNever) return std::nullopt;
  return std::max<int>(std::chrono::ceil<std::chrono::milliseconds>(time - Clock::now()).count(), 0);
}

ftxui::Screen render(View& view) {
  const ftxui::Dimensions size = ftxui::Terminal::Size();
  ftxui::Screen screen(size.dimx, size.dimy);
  ftxui::Render(screen, view.draw({size.dimx, size.dimy}));
  return screen;
}

}  // namespace

void FullScreen::run(View& view, const std::stop_token& close, const std::function<void()>& on_hang_up) {
  const std::stop_callback wake_on_close(close, [this] { terminal_.wake(); });
  Painter painter(color_is_wanted());
  KeyReader reader;
  Clock::time_point drawn;
  Clock::time_point draw_at = Clock::now();
  Clock::time_point give_up_at = kNever;
  while (!close.stop_requested() && !terminal_.hung_up()) {
    if (Clock::now() >= draw_at) {
      terminal_.write(painter.paint(render(view)));
      drawn = Clock::now();
      draw_at = kNever;
    }
    const Terminal::Activity activity = terminal_.wait(milliseconds_until(std::min(draw_at, give_up_at)));
    const Clock::time_point now = Clock::now();

    // Keys come first, so that they act on what the user saw.
    std::vector<Key> keys;
    if (!activity.input.empty()) {
      keys = reader.read(activity.input);
      const std::optional<int> patience = reader.patience_milliseconds();
      give_up_at = patience ? now + std::chrono::milliseconds(*patience) : kNever;
    } else if (now >= give_up_at) {
      keys = reader.give_up();
      give_up_at = kNever;
    }
    for (const Key& key : keys) view.press(key);
    workers_.deliver();

    if (activity.repaint) painter.forget();
    if (activity.woken) draw_at = std::min(draw_at, drawn + kFrameTime);
    if (activity.repaint || !keys.empty()) draw_at = now;
  }
  if (!close.stop_requested()) on_hang_up();
  while (!close.stop_requested()) {
    terminal_.wait(std::nullopt);
    workers_.deliver();
  }
}

}  // namespace assay::tui
