// Turns screens into the bytes that show them. Only the rows that changed are sent, so a selection in the others lasts,
// and no row ends in spaces, so what is copied has none.
#pragma once

#include <ftxui/screen/screen.hpp>
#include <string>
#include <vector>

namespace assay::tui {

class Painter {
 public:
  // Without colour it sends no colour code at all.
  explicit Painter(bool color) : color_(color) {}

  // Empty if nothing changed.
  std::string paint(const ftxui::Screen& screen);

  // Makes the next `paint` send every row.
  void forget();

 private:
  std::string row(const ftxui::Screen& screen, int y) const;

  bool color_;
  std::vector<std::string> rows_;
  std::string cursor_;
};

// False if NO_COLOR is set and not empty.
bool color_is_wanted();

}  // namespace assay::tui
