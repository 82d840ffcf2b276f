// A line being typed, with the usual keys of a shell. The caret moves over a character and its marks as one.
#pragma once

#include <string>
#include <vector>

#include "tui/screen/keys.h"
#include "tui/widgets/text.h"

namespace assay::tui {

class LineEditor {
 public:
  bool press(const Key& key);

  // Pasted line feeds and tabs are kept.
  std::string text() const;
  void insert(std::string_view text);
  void clear();

  // The part around the caret.
  Line draw(int width) const;

 private:
  void erase(std::size_t first, std::size_t last);
  std::size_t word_start() const;

  std::vector<std::string> glyphs_;
  std::size_t caret_ = 0;
};

}  // namespace assay::tui
