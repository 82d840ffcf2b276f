#include "tui/screen/painter.h"

#include <cstdlib>
#include <ftxui/screen/string.hpp>
#include <string_view>
#include <utility>

#include "tui/widgets/text.h"

namespace assay::tui {
namespace {

using ftxui::Pixel;

bool is_blank(const Pixel& pixel) {
  return !pixel.inverted && (pixel.character.empty() || std::string_view(pixel.character) == " ");
}

bool look_alike(const Pixel& one, const Pixel& other) {
  return one.bold == other.bold && one.dim == other.dim && one.inverted == other.inverted &&
         one.foreground_color == other.foreground_color;
}

bool has_known_width(std::string_view glyph) {
  return glyph.size() <= 1 || (is_narrow(take_character(glyph)) && glyph.empty());
}

std::string move_to(int x, int y) { return "\x1b[" + std::to_string(y + 1) + ";" + std::to_string(x + 1) + "H"; }

}  // namespace

std::string Painter::row(const ftxui::Screen& screen, int y) const {
  int end = screen.dimx();
  while (end > 0 && is_blank(screen.PixelAt(end - 1, y))) --end;
  const Pixel plain;
  const Pixel* look = &plain;
  std::string bytes = move_to(0, y) + "\x1b[2K";
  for (int x = 0; x < end; ++x) {
    const Pixel& pixel = screen.PixelAt(x, y);
    if (is_blank(pixel) && !look->inverted) {
      bytes += ' ';
      continue;
    }
    if (!look_alike(pixel, *look)) {
      bytes += "\x1b[0";
      if (pixel.bold) bytes += ";1";
      if (pixel.dim) bytes += ";2";
      if (pixel.inverted) bytes += ";7";
      if (color_ && pixel.foreground_color != plain.foreground_color)
        bytes += ";" + pixel.foreground_color.Print(false);
      bytes += 'm';
      look = &pixel;
    }
    bytes += pixel.character.empty() ? " " : pixel.character.c_str();
    if (!has_known_width(pixel.character)) {
      // A terminal that gives this character another width must not shift the rest of the row.
      if (ftxui::string_width(pixel.character) > 1) ++x;
      if (x + 1 < end) bytes += move_to(x + 1, y);
    }
  }
  return bytes + "\x1b[0m";
}

std::string Painter::paint(const ftxui::Screen& screen) {
  rows_.resize(screen.dimy());
  std::string bytes;
  for (int y = 0; y < screen.dimy(); ++y) {
    std::string next = row(screen, y);
    if (next == rows_[y]) continue;
    bytes += next;
    rows_[y] = std::move(next);
  }
  const ftxui::Screen::Cursor cursor = screen.cursor();
  const std::string shown =
      cursor.shape == ftxui::Screen::Cursor::Hidden ? "" : move_to(cursor.x, cursor.y) + "\x1b[?25h";
  if (bytes.empty() && shown == cursor_) return {};
  cursor_ = shown;
  // Mode 2026 has a terminal that knows it show the frame at once, with no flicker.
  return "\x1b[?2026h\x1b[?25l" + bytes + cursor_ + "\x1b[?2026l";
}

void Painter::forget() { rows_.clear(); }

bool color_is_wanted() {
  const char* value = std::getenv("NO_COLOR");
  return value == nullptr || *value == '\0';
}

}  // namespace assay::tui
