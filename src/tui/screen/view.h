// What fills a screen or a part of one. It holds only its own small state, and is used on the drawing thread alone.
#pragma once

#include <string>
#include <vector>

#include "tui/screen/keys.h"
#include "tui/widgets/panel.h"

namespace assay::tui {

class View {
 public:
  virtual ~View() = default;

  // Reads no clock and does no I/O. It changes nothing but where it has scrolled to.
  virtual Element draw(Size size) = 0;

  // Whether it had a use for the key.
  virtual bool press(const Key& key) = 0;
};

struct KeyHint {
  std::string key;
  std::string action;
};

class Tab : public View {
 public:
  virtual std::string name() const = 0;
  virtual std::vector<KeyHint> hints() const = 0;

  // Letters and digits are text here, and no commands.
  virtual bool takes_text() const { return false; }
};

}  // namespace assay::tui
