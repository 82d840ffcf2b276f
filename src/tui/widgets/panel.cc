#include "tui/widgets/panel.h"

#include <algorithm>
#include <ftxui/dom/node.hpp>
#include <memory>
#include <utility>

namespace assay::tui {
namespace {

class Block : public ftxui::Node {
 public:
  Block(Size size, Lines lines) : size_(size), lines_(std::move(lines)) {}

  void ComputeRequirement() override {
    requirement_.min_x = std::max(size_.width, 0);
    requirement_.min_y = std::max(size_.height, 0);
  }

  void Render(ftxui::Screen& screen) override {
    const int width = std::min(size_.width, box_.x_max - box_.x_min + 1);
    const int height = std::min({size_.height, box_.y_max - box_.y_min + 1, static_cast<int>(lines_.size())});
    for (int row = 0; row < height; ++row) {
      Line& line = lines_[row];
      if (line.width() > width) line = line.cut(width);
      const int y = box_.y_min + row;
      int x = box_.x_min;
      for (const Cell& cell : line.cells()) {
        if (cell.style.caret) screen.SetCursor({x, y, ftxui::Screen::Cursor::Bar});
        const int column = x++;
        if (cell.glyph() == " " && !cell.style.inverted) continue;
        ftxui::Pixel& pixel = screen.PixelAt(column, y);
        pixel.character = cell.glyph();
        pixel.foreground_color = color_of(cell.style.tone);
        pixel.bold = cell.style.bold;
        pixel.inverted = cell.style.inverted;
      }
    }
  }

 private:
  Size size_;
  Lines lines_;
};

class Faded : public ftxui::Node {
 public:
  explicit Faded(Element element) : Node({std::move(element)}) {}

  void ComputeRequirement() override {
    children_[0]->ComputeRequirement();
    requirement_ = children_[0]->requirement();
  }

  void SetBox(ftxui::Box box) override {
    Node::SetBox(box);
    children_[0]->SetBox(box);
  }

  void Render(ftxui::Screen& screen) override {
    Node::Render(screen);
    for (int y = box_.y_min; y <= box_.y_max; ++y) {
      for (int x = box_.x_min; x <= box_.x_max; ++x) {
        ftxui::Pixel& pixel = screen.PixelAt(x, y);
        pixel.foreground_color = ftxui::Color::Default;
        pixel.bold = false;
        pixel.dim = true;
      }
    }
  }
};

Line spaced(const Line& words, int room) {
  return words.empty() || room < 3 ? Line() : " " + words.cut(room - 2) + " ";
}

}  // namespace

Element block(Size size, Lines lines) { return std::make_shared<Block>(size, std::move(lines)); }

Line rule(const Line& title, const Line& note, int width, Tone tone) {
  const Line right = spaced(note, width - 2);
  const Line left = spaced(title, width - 2 - right.width());
  const Line end("─", tone);
  return end + left + Line::repeat("─", width - 2 - left.width() - right.width(), tone) + right + end;
}

Element panel(Size size, const Frame& frame, const Lines& lines) {
  const Size room = inside(size);
  if (room.width < 0 || room.height < 0) return block(size, {});
  const auto edge = [&](const char* glyphs) { return Line(glyphs, frame.border); };
  Lines framed{edge("╭") + rule(frame.title, frame.note, size.width - 2, frame.border) + edge("╮")};
  const Line blank = edge("│") + Line::repeat(" ", size.width - 2) + edge("│");
  for (int row = 0; row < room.height; ++row) {
    Line line = blank;
    if (std::cmp_less(row, lines.size())) line.overwrite(2, lines[row].cut(room.width));
    framed.push_back(std::move(line));
  }
  framed.push_back(edge("╰") + rule({}, frame.foot, size.width - 2, frame.border) + edge("╯"));
  return block(size, std::move(framed));
}

Element faded(Element element) { return std::make_shared<Faded>(std::move(element)); }

}  // namespace assay::tui
