#include "tui/widgets/line_editor.h"

#include <algorithm>

namespace assay::tui {

bool LineEditor::press(const Key& key) {
  const std::size_t before = caret_ - std::min<std::size_t>(caret_, 1);
  const std::size_t after = std::min(caret_ + 1, glyphs_.size());
  if (key.kind == Key::character || key.kind == Key::paste) {
    insert(key.text);
  } else if (key.kind == Key::left || key.is_control('b')) {
    caret_ = before;
  } else if (key.kind == Key::right || key.is_control('f')) {
    caret_ = after;
  } else if (key.kind == Key::home || key.is_control('a')) {
    caret_ = 0;
  } else if (key.kind == Key::end || key.is_control('e')) {
    caret_ = glyphs_.size();
  } else if (key.kind == Key::backspace) {
    erase(before, caret_);
  } else if (key.kind == Key::erase || key.is_control('d')) {
    erase(caret_, after);
  } else if (key.is_control('w')) {
    erase(word_start(), caret_);
  } else if (key.is_control('u')) {
    erase(0, caret_);
  } else if (key.is_control('k')) {
    erase(caret_, glyphs_.size());
  } else {
    return false;
  }
  return true;
}

std::string LineEditor::text() const {
  std::string text;
  for (const std::string& glyph : glyphs_) text += glyph;
  return text;
}

void LineEditor::insert(std::string_view text) {
  const std::vector<std::string> rest(glyphs_.begin() + caret_, glyphs_.end());
  glyphs_.resize(caret_);
  while (!text.empty()) {
    const std::string_view before = text;
    const char32_t letter = take_character(text);
    if (letter < 0x20 && letter != '\n' && letter != '\t') continue;
    const std::string glyph = letter == 0xFFFD ? "\uFFFD" : std::string(before.substr(0, before.size() - text.size()));
    if (!Line(glyph).empty()) {
      glyphs_.push_back(glyph);
    } else if (!glyphs_.empty()) {
      glyphs_.back() += glyph;
    }
  }
  caret_ = glyphs_.size();
  glyphs_.insert(glyphs_.end(), rest.begin(), rest.end());
}

void LineEditor::clear() { erase(0, glyphs_.size()); }

Line LineEditor::draw(int width) const {
  const auto shown = [&](std::size_t at) {
    if (at == glyphs_.size()) return Line(" ");
    return glyphs_[at].starts_with('\n') ? Line("↵", Tone::muted) : Line(glyphs_[at]);
  };
  Style caret;
  caret.caret = true;
  Line line = shown(caret_).restyled(caret);
  for (std::size_t at = caret_; at > 0 && line.width() + shown(at - 1).width() <= width; --at) {
    line = shown(at - 1) + line;
  }
  for (std::size_t at = caret_ + 1; at < glyphs_.size() && line.width() < width; ++at) line += shown(at);
  return line.part(0, width);
}

void LineEditor::erase(std::size_t first, std::size_t last) {
  glyphs_.erase(glyphs_.begin() + first, glyphs_.begin() + last);
  caret_ = first;
}

std::size_t LineEditor::word_start() const {
  std::size_t at = caret_;
  while (at > 0 && glyphs_[at - 1] == " ") --at;
  while (at > 0 && glyphs_[at - 1] != " ") --at;
  return at;
}

}  // namespace assay::tui
