#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tui/screen/painter.h"
#include "tui/widgets/bars.h"
#include "tui/widgets/figures.h"
#include "tui/widgets/graph.h"
#include "tui/widgets/line_editor.h"

namespace assay::tui {
namespace {

using Texts = std::vector<std::string>;

std::string text_of(const Line& line) {
  std::string text;
  for (const Cell& cell : line.cells()) text += cell.glyph();
  return text;
}

Texts texts_of(const Lines& lines) {
  Texts texts;
  for (const Line& line : lines) texts.push_back(text_of(line));
  return texts;
}

TEST(Line, HoldsNoControlAndNoInvalidByte) {
  EXPECT_EQ(text_of("a\x1b[2J\a\r\x7f\xc2\x9b\u202ez\u202c\n\t."), "a[2Jz  .");
  EXPECT_EQ(text_of("\x9b|\xc2\x1b|\xc0\x9b|\xed\xa0\x80|\xf4\x90\x80\x80|\xe6\xa8"), "�|�|��|���|����|��");
}

TEST(Line, CountsCells) {
  EXPECT_EQ(Line("模型").width(), 4);
  EXPECT_EQ(Line("e\u0301").width(), 1);
  EXPECT_EQ(text_of("e\u0301模\u0301"), "e\u0301模\u0301");
  EXPECT_EQ(text_of(Line("模型名").cut(4)), "模 …");
  EXPECT_EQ(text_of(Line("模型名").part(1, 5)), " 型 ");
}

TEST(Wrap, BreaksAtSpacesAndKeepsIndents) {
  EXPECT_EQ(texts_of(wrap_paragraphs("one two three\n\n\tx\nabcdefghij", {}, 9, "> ")),
            (Texts{"> one two", "  three", "  ", "      x", "  abcdefg", "  hij"}));
}

TEST(Wrap, LosesOnlySpacesAndNeverOverflows) {
  std::mt19937 random(1);
  const Texts pieces{"a", "word", " ", "  ", "模", "🦙", "e\u0301"};
  for (int round = 0; round < 300; ++round) {
    std::string text;
    for (auto count = random() % 40; count > 0; --count) text += pieces[random() % pieces.size()];
    const int width = 2 + static_cast<int>(random() % 12);
    std::string joined;
    for (const Line& line : wrap(text, width)) {
      EXPECT_LE(line.width(), width);
      joined += text_of(line);
    }
    std::erase(text, ' ');
    std::erase(joined, ' ');
    EXPECT_EQ(joined, text);
  }
}

TEST(Figures, RoundIntoTheNextUnit) {
  EXPECT_EQ(show_number(9999), "9999");
  EXPECT_EQ(show_number(999'600), "1M");
  EXPECT_EQ(show_seconds(0.9996), "1.00 s");
  EXPECT_EQ(show_seconds(59.97), "1m 00s");
  EXPECT_EQ(show_seconds(3599.6), "1h 00m");
  EXPECT_EQ(show_share(0.999), "99%");
  EXPECT_EQ(show_share(0.001), "<1%");
  for (const auto show : {show_number, show_seconds, show_share, show_bytes}) {
    EXPECT_EQ(show({}), kUnknown);
    EXPECT_EQ(show(NAN), kUnknown);
  }
}

TEST(Bars, AreFullAndEmptyOnlyAtTheEnds) {
  EXPECT_EQ(text_of(bar(0, 4, {})), "····");
  EXPECT_EQ(text_of(bar(0.01, 4, {})), "■···");
  EXPECT_EQ(text_of(bar(0.99, 4, {})), "■■■·");
  EXPECT_EQ(text_of(bar(7, 4, {})), "■■■■");
  EXPECT_EQ(text_of(sparkline(std::vector<double>{0, 0, 3, 1, 2, 7}, 3, {})), "▁▄█");
}

TEST(Graph, DrawsZeroAsADotAndLeavesAGapForWhatIsAbsent) {
  const Curve curve{{{0, 0}, {1, 0}, {2, {}}, {3, NAN}, {4, 7}, {5, 3}}, Tone::accent, true};
  const Axis y{0, 7, [](double value) { return show_number(value); }};
  EXPECT_EQ(texts_of(graph({curve}, {0, 5}, y, {10, 2})), (Texts{"     7┤  ⡇", "     0┤⣀ ⣿"}));
}

TEST(Graph, JoinsThePointsOfALine) {
  const Axis y{0, 3, [](double value) { return show_number(value); }};
  EXPECT_EQ(texts_of(graph({{{{0, 3}, {1, 3}}}}, {0, 1}, y, {10, 1})), Texts{"     3┤⠉⠉⠉"});
}

TEST(Keys, DoNotDependOnWhereTheBytesAreSplit) {
  const std::string bytes = "q模\x1b[A\x1bOB\x1b[1;5C\x1b[Z\x1b[3~\x1b[15~\x1bq\x03\r\x1b[200~a\r\nq\t\x1b[201~\x7f";
  const std::vector<Key> expected{{Key::character, "q"}, {Key::character, "模"}, {Key::up},       {Key::down},
                                  {Key::right},          {Key::back_tab},        {Key::erase},    {Key::control, "c"},
                                  {Key::enter},          {Key::paste, "a\nq\t"}, {Key::backspace}};
  for (std::size_t split = 0; split <= bytes.size(); ++split) {
    KeyReader reader;
    std::vector<Key> keys = reader.read(bytes.substr(0, split));
    for (const Key& key : reader.read(bytes.substr(split))) keys.push_back(key);
    EXPECT_EQ(keys, expected) << split;
  }
}

TEST(Keys, TellEscapeBySilenceAndNeverSwallowControlC) {
  KeyReader reader;
  EXPECT_TRUE(reader.read("\x1b").empty());
  EXPECT_EQ(reader.give_up(), std::vector<Key>{{Key::escape}});
  EXPECT_TRUE(reader.read("\x1b\x03").back().is_control('c'));
  EXPECT_TRUE(reader.read("\x1b[1\x03").back().is_control('c'));
}

TEST(LineEditor, EditsLikeAShell) {
  const auto after = [](std::string_view bytes) {
    LineEditor editor;
    for (const Key& key : KeyReader().read(bytes)) editor.press(key);
    return editor.text();
  };
  EXPECT_EQ(after("one e\u0301模\x7f\x7fx"), "one x");
  EXPECT_EQ(after("one two \x17"), "one ");
  EXPECT_EQ(after("one\x01x\x1b[3~\x05y"), "xney");
  EXPECT_EQ(after("one two\x1b[D\x1b[D\x0b\x1b[D\x15"), "t");
}

TEST(LineEditor, KeepsTheCaretInView) {
  LineEditor editor;
  editor.insert("0123456789");
  EXPECT_EQ(text_of(editor.draw(4)), "789 ");
  editor.press({Key::home});
  EXPECT_EQ(text_of(editor.draw(4)), "0123");
}

TEST(Painter, SendsOnlyChangedRowsAndNoTrailingSpaces) {
  Painter painter(false);
  const auto paint = [&](const Lines& lines) {
    ftxui::Screen screen(10, 2);
    ftxui::Render(screen, block({10, 2}, lines));
    return painter.paint(screen);
  };
  EXPECT_NE(paint({"same \\  ", "old"}).find("same \\\x1b"), std::string::npos);
  EXPECT_EQ(paint({"same \\", "old"}), "");
  const std::string change = paint({"same \\", "模new"});
  EXPECT_EQ(change.find("same"), std::string::npos);
  EXPECT_NE(change.find("模\x1b[2;3Hnew"), std::string::npos);
}

}  // namespace
}  // namespace assay::tui
