// What colours mean. A colour only repeats what a word or a symbol says, so every screen can be read without it.
#pragma once

#include <cstdint>
#include <ftxui/screen/color.hpp>

namespace assay::tui {

enum class Tone : std::uint8_t { plain, muted, faint, accent, second, good, warning, bad };

struct Style {
  constexpr Style(Tone chosen = Tone::plain) : tone(chosen) {}

  Tone tone;
  bool bold = false;
  bool inverted = false;
  bool caret = false;  // The terminal's cursor stands here.
};

constexpr Style bold(Style style = {}) {
  style.bold = true;
  return style;
}

constexpr Style inverted(Style style = {}) {
  style.inverted = true;
  return style;
}

// Middle shades on the terminal's own background, which may be dark or light.
inline ftxui::Color color_of(Tone tone) {
  using ftxui::Color;
  switch (tone) {
    case Tone::muted:
      return Color::Grey54;
    case Tone::faint:
      return Color::Grey39;
    case Tone::accent:
      return Color::DeepSkyBlue1;
    case Tone::second:
      return Color::MediumPurple1;
    case Tone::good:
      return Color::SpringGreen3Bis;
    case Tone::warning:
      return Color::Orange1;
    case Tone::bad:
      return Color::IndianRed1;
    case Tone::plain:
      break;
  }
  return Color::Default;
}

}  // namespace assay::tui
