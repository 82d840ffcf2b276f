#include "tui/widgets/text.h"

#include <algorithm>
#include <bit>
#include <ftxui/screen/string.hpp>

namespace assay::tui {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

// Beside the controls, those that reorder or join their neighbours, on whose width terminals disagree.
bool is_hidden(char32_t letter) {
  const auto within = [letter](char32_t first, char32_t last) { return letter >= first && letter <= last; };
  return letter < 0x20 || within(0x7F, 0x9F) || letter == 0xAD || letter == 0x61C || within(0x200B, 0x200F) ||
         within(0x2028, 0x202E) || within(0x2060, 0x206F) || within(0xFE00, 0xFE0F) || letter == 0xFEFF ||
         within(0xE0000, 0xE01EF);
}

void add_bytes(Cell& cell, std::string_view bytes) {
  if (cell.length + bytes.size() > cell.bytes.size()) return;
  std::ranges::copy(bytes, cell.bytes.begin() + cell.length);
  cell.length += bytes.size();
}

Cell cell_of(std::string_view glyph, Style style) {
  Cell cell{.style = style};
  add_bytes(cell, glyph);
  return cell;
}

}  // namespace

bool is_narrow(char32_t letter) {
  return letter < 0x80 || letter == U'·' || (letter >= U'─' && letter <= U'■') || (letter >= U'⠀' && letter <= U'⣿');
}

char32_t take_character(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const auto following = static_cast<std::size_t>(std::countl_one(lead) - 1);
  if (following < 1 || following > 3 || following > text.size()) return kReplacement;
  char32_t letter = lead & (0x3FU >> following);
  for (const unsigned char byte : text.substr(0, following)) {
    if ((byte & 0xC0) != 0x80) return kReplacement;
    letter = letter << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 3> kSmallest{0x80, 0x800, 0x10000};
  if (letter < kSmallest[following - 1] || letter > 0x10FFFF || (letter >= 0xD800 && letter <= 0xDFFF)) {
    return kReplacement;
  }
  text.remove_prefix(following);
  return letter;
}

Line::Line(std::string_view text, Style style) {
  cells_.reserve(text.size());
  while (!text.empty()) {
    const std::string_view before = text;
    const char32_t letter = take_character(text);
    std::string_view glyph = before.substr(0, before.size() - text.size());
    if (letter == '\n' || letter == '\t') {
      glyph = " ";
    } else if (letter == kReplacement) {
      glyph = "\uFFFD";
    } else if (is_hidden(letter)) {
      continue;
    }
    const int cells = is_narrow(letter) ? 1 : ftxui::string_width(std::string(glyph));
    if (cells > 0) {
      cells_.push_back(cell_of(glyph, style));
      if (cells > 1) cells_.push_back({.style = style});
    } else if (!empty()) {
      add_bytes(cells_[cells_.size() - (cells_.back().length == 0 ? 2 : 1)], glyph);
    }
  }
}

Line Line::repeat(std::string_view glyph, int times, Style style) {
  Line line;
  line.cells_.assign(std::max(times, 0), Line(glyph, style).cells_.at(0));
  return line;
}

Line& Line::operator+=(const Line& more) {
  cells_.insert(cells_.end(), more.cells_.begin(), more.cells_.end());
  return *this;
}

void Line::overwrite(int first, const Line& more) { std::ranges::copy(more.cells_, cells_.begin() + first); }

Line Line::part(int first, int last) const {
  first = std::clamp(first, 0, width());
  last = std::clamp(last, first, width());
  Line line;
  if (first == last) return line;
  line.cells_.assign(cells_.begin() + first, cells_.begin() + last);
  if (cells_[first].length == 0) line.cells_.front() = cell_of(" ", cells_[first].style);
  if (last < width() && cells_[last].length == 0) line.cells_.back() = cell_of(" ", cells_[last].style);
  return line;
}

Line Line::cut(int room) const {
  if (room <= 0) return {};
  if (width() <= room) return *this;
  return part(0, room - 1) + Line("…", cells_[room - 1].style);
}

Line Line::fitted(int room, Align align) const {
  if (width() >= room) return cut(room);
  const Line padding = repeat(" ", room - width());
  return align == Align::left ? *this + padding : padding + *this;
}

Line Line::restyled(Style style) const {
  Line line = *this;
  for (Cell& cell : line.cells_) cell.style = style;
  return line;
}

void append(Lines& lines, const Lines& more) { lines.insert(lines.end(), more.begin(), more.end()); }

Line spread(const Line& left, const Line& right, int width) {
  if (right.empty()) return left.fitted(width);
  if (right.width() >= width) return right.cut(width);
  return left.fitted(width - right.width() - 1) + " " + right;
}

Line dotted(const Lines& parts) {
  Line line;
  for (const Line& part : parts) {
    if (!line.empty() && !part.empty()) line += Line(" · ", Tone::faint);
    line += part;
  }
  return line;
}

Lines wrap(const Line& line, int width, const Line& label) {
  const int room = std::max(width - label.width(), 2);
  const auto cells = line.cells();
  const auto is_space = [&](int at) { return cells[at].glyph() == " "; };
  Lines lines;
  int first = 0;
  do {
    int last = std::min(first + room, line.width());
    if (last < line.width()) {
      int space = last;
      while (space > first && !is_space(space)) --space;
      last = space > first ? space : last - (cells[last].length == 0 ? 1 : 0);
    }
    lines.push_back((lines.empty() ? label : Line::repeat(" ", label.width())) + line.part(first, last));
    first = last;
    while (first < line.width() && is_space(first)) ++first;
  } while (first < line.width());
  return lines;
}

Lines wrap_paragraphs(std::string_view text, Style style, int width, const Line& label) {
  Lines lines;
  std::string paragraph;
  const auto finish = [&] {
    append(lines, wrap({paragraph, style}, width, lines.empty() ? label : Line::repeat(" ", label.width())));
    paragraph.clear();
  };
  for (const char byte : text) {
    if (byte == '\n') {
      finish();
    } else {
      paragraph.append(byte == '\t' ? 4 : 1, byte);
    }
  }
  finish();
  return lines;
}

}  // namespace assay::tui
