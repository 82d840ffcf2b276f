// Lines as FTXUI elements of an exact size, which draw nothing outside it. A size may be 0 or negative.
#pragma once

#include <ftxui/dom/elements.hpp>

#include "tui/widgets/text.h"

namespace assay::tui {

using ftxui::Element;

struct Size {
  int width = 0;
  int height = 0;

  bool operator==(const Size&) const = default;
};

Element block(Size size, Lines lines);

// What is written on a panel's border.
struct Frame {
  Line title;
  Line note;  // At the top right. The title gives way to it.
  Line foot;  // At the bottom right.
  Tone border = Tone::faint;
};

Element panel(Size size, const Frame& frame, const Lines& lines);

// The room for the lines of a panel of this size.
constexpr Size inside(Size size) { return {size.width - 4, size.height - 2}; }

inline Line heading(std::string_view text) { return {text, bold()}; }
inline Line muted(std::string_view text) { return {text, Tone::muted}; }

// A horizontal rule with words in it.
Line rule(const Line& title, const Line& note, int width, Tone tone = Tone::faint);

// Grey and dim, for what is out of date.
Element faded(Element element);

}  // namespace assay::tui
