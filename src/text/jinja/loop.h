// The state of a `for` loop, which its body sees as `loop`. As in Jinja2, the loop's condition is tried on an item only
// when that item is needed, so it sees what the body has set until then.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "text/jinja/value.h"

namespace assay::jinja {

class Loop {
 public:
  using Condition = std::function<bool(const Value&)>;

  // `condition` is null, or lives until `finish`.
  Loop(Heap& heap, const List& items, const Condition* condition)
      : untried_(condition != nullptr ? items : List{}),
        kept_(heap, condition != nullptr ? List{} : items),
        condition_(condition) {}

  // Moves to the next item. Null at the end.
  const Value* advance();
  void finish() { untried_ = {}; }

  std::size_t index() const { return visited_ - 1; }
  Value attribute(std::string_view name);

 private:
  const Value* item(std::size_t index);

  List untried_;
  ListBuilder kept_;
  const Condition* condition_;
  std::size_t visited_ = 0;
};

}  // namespace assay::jinja
