// Styled text, measured in the terminal's cells. All that is drawn goes through a `Line`, and a `Line` holds only valid
// UTF-8 with no control character, whatever bytes it was made from.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tui/widgets/theme.h"

namespace assay::tui {

// Removes the first character of `text`, which is not empty. A byte that starts no character gives U+FFFD.
char32_t take_character(std::string_view& text);

// True of ASCII and of the lines, blocks and dots that widgets draw with, which are taken to be one cell wide.
bool is_narrow(char32_t letter);

// A character and as many of its combining marks as fit. The right half of a wide character is an empty cell.
struct Cell {
  std::array<char, 15> bytes{};
  std::uint8_t length = 0;
  Style style;

  std::string_view glyph() const { return {bytes.data(), length}; }
};

enum class Align { left, right };

class Line {
 public:
  Line() = default;
  Line(std::string_view text, Style style = {});  // Line feeds and tabs become spaces.
  Line(const std::string& text, Style style = {}) : Line(std::string_view(text), style) {}
  Line(const char* text, Style style = {}) : Line(std::string_view(text), style) {}

  static Line repeat(std::string_view glyph, int times, Style style = {});

  int width() const { return static_cast<int>(cells_.size()); }
  bool empty() const { return cells_.empty(); }
  std::span<const Cell> cells() const { return cells_; }

  Line& operator+=(const Line& more);
  friend Line operator+(Line line, const Line& more) {
    line += more;
    return line;
  }

  // `more` must fit, and cover no half of a wide character.
  void overwrite(int first, const Line& more);

  // The cells from `first` up to `last`. Half of a wide character becomes a space.
  Line part(int first, int last) const;
  // At most `room` wide, with an ellipsis where something is missing.
  Line cut(int room) const;
  // Exactly `room` wide.
  Line fitted(int room, Align align = Align::left) const;
  Line restyled(Style style) const;

 private:
  std::vector<Cell> cells_;
};

using Lines = std::vector<Line>;

void append(Lines& lines, const Lines& more);

// `left` and `right` at the two ends of `width` cells. `left` gives way.
Line spread(const Line& left, const Line& right, int width);

// Those that are not empty, with dots between them.
Line dotted(const Lines& parts);

// Breaks at spaces, and inside a word that is longer than a line. `label` opens the first line and indents the others.
Lines wrap(const Line& line, int width, const Line& label = {});

// The same for text that has line feeds and tabs of its own.
Lines wrap_paragraphs(std::string_view text, Style style, int width, const Line& label = {});

}  // namespace assay::tui
