// The terminal on standard input and output, in full-screen mode. It is put back as it was found on destruction, on a
// crash, and while the process is stopped or in the background. There is one at a time.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace assay::tui {

// Whether standard input and output are a terminal that can move its cursor, with this process in its foreground.
bool has_terminal();

// For one who ends the process without unwinding. Any thread or signal handler may call it, with or without a
// `Terminal`, which draws no more afterwards.
void restore_terminal();

class Terminal {
 public:
  struct Activity {
    std::string input;
    bool woken = false;
    bool repaint = false;  // What was on the screen is lost, as after a resize.
  };

  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  // Sleeps until something happens or the time is up. Ctrl-C arrives as input.
  Activity wait(std::optional<int> milliseconds);
  // Ends a `wait`, from any thread.
  void wake() const;

  void write(std::string_view bytes) const;
  bool hung_up() const { return hung_up_; }

 private:
  int wake_reader_ = -1;
  bool hung_up_ = false;
};

}  // namespace assay::tui
