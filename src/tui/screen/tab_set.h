// Tabs, of which one is shown, and the keys that move between them.
#pragma once

#include <memory>
#include <vector>

#include "tui/screen/view.h"

namespace assay::tui {

class TabSet {
 public:
  void add(std::unique_ptr<Tab> tab) { tabs_.push_back(std::move(tab)); }

  const std::vector<std::unique_ptr<Tab>>& all() const { return tabs_; }
  Tab& shown() const { return *tabs_[shown_]; }
  std::size_t shown_index() const { return shown_; }
  void show(std::size_t index) { shown_ = index; }

  // The shown tab has the first use of a key. Then come digits, Tab, Shift-Tab, Left and Right.
  bool press(const Key& key);

  // The numbered names. Where they do not fit, only the shown tab keeps its name.
  Line strip(int width) const;

 private:
  std::vector<std::unique_ptr<Tab>> tabs_;
  std::size_t shown_ = 0;
};

Line hint_line(const std::vector<KeyHint>& hints);

// A screen's last line. The last of `own` give way, whole, to `general`, which stand at the right.
Line hint_bar(std::vector<KeyHint> own, const std::vector<KeyHint>& general, int width);

}  // namespace assay::tui
