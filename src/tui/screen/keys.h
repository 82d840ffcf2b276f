// Keys, from the bytes that a terminal sends. A sequence that is not known is dropped whole, and never read as text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace assay::tui {

struct Key {
  enum Kind {
    character,
    control,
    paste,
    enter,
    escape,
    tab,
    back_tab,
    backspace,
    erase,
    up,
    down,
    left,
    right,
    home,
    end,
    page_up,
    page_down,
  };

  Kind kind = character;
  std::string text;  // What was typed or pasted; for `control`, the small letter.

  bool is(char letter) const { return kind == character && text == std::string_view(&letter, 1); }
  bool is_control(char letter) const { return kind == control && text == std::string_view(&letter, 1); }
  bool operator==(const Key&) const = default;
};

// Where Up, Down, Page Up, Page Down, Home or End leads from `row`, within 0 and `last`. None for other keys.
std::optional<int> row_after(const Key& key, int row, int last, int page);

class KeyReader {
 public:
  // The bytes may end anywhere.
  std::vector<Key> read(std::string_view bytes);

  // How long to wait for the rest of a key, if one has begun. Only silence tells Esc from the start of a sequence.
  std::optional<int> patience_milliseconds() const;
  std::vector<Key> give_up();

 private:
  std::string pending_;
};

}  // namespace assay::tui
