#include "tui/screen/tab_set.h"

namespace assay::tui {

bool TabSet::press(const Key& key) {
  if (shown().press(key)) return true;
  const std::size_t count = tabs_.size();
  for (std::size_t index = 0; index < count; ++index) {
    const bool is_next = (key.kind == Key::tab || key.kind == Key::right) && index == (shown_ + 1) % count;
    const bool is_previous = (key.kind == Key::back_tab || key.kind == Key::left) && (index + 1) % count == shown_;
    if (is_next || is_previous || key.is(static_cast<char>('1' + index))) {
      shown_ = index;
      return true;
    }
  }
  return false;
}

Line TabSet::strip(int width) const {
  const auto line_of = [&](bool with_names) {
    Line line;
    for (std::size_t index = 0; index < tabs_.size(); ++index) {
      const std::string number = " " + std::to_string(index + 1) + " ";
      const std::string name = tabs_[index]->name() + " ";
      if (index == shown_) {
        line += Line(number + name, inverted(bold(Tone::accent)));
      } else {
        line += Line(number, Tone::accent) + (with_names ? muted(name) : Line());
      }
    }
    return line;
  };
  const Line whole = line_of(true);
  return whole.width() <= width ? whole : line_of(false);
}

Line hint_line(const std::vector<KeyHint>& hints) {
  Line line;
  for (const KeyHint& hint : hints) {
    line += Line(line.empty() ? "" : "  ") + Line(hint.key, bold(Tone::accent)) + " " + muted(hint.action);
  }
  return line;
}

Line hint_bar(std::vector<KeyHint> own, const std::vector<KeyHint>& general, int width) {
  const Line right = hint_line(general) + " ";
  while (!own.empty() && hint_line(own).width() + right.width() + 3 > width) own.pop_back();
  return spread(" " + hint_line(own), right, width);
}

}  // namespace assay::tui
