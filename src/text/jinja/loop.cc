#include "text/jinja/loop.h"

#include <limits>

namespace assay::jinja {

const Value* Loop::item(std::size_t index) {
  while (index >= kept_.list().size && untried_.size > 0) {
    const Value& candidate = *untried_.start++;
    --untried_.size;
    if ((*condition_)(candidate)) kept_.add(candidate);
  }
  const List kept = kept_.list();
  return index < kept.size ? &kept[index] : nullptr;
}

const Value* Loop::advance() {
  const Value* next = item(visited_);
  if (next != nullptr) ++visited_;
  return next;
}

Value Loop::attribute(std::string_view name) {
  const auto count = [&] {
    item(std::numeric_limits<std::size_t>::max());
    return Integer{kept_.list().size};
  };
  if (name == "index0") return Integer{index()};
  if (name == "index") return Integer{visited_};
  if (name == "first") return visited_ == 1;
  if (name == "last") return item(visited_) == nullptr;
  if (name == "length") return count();
  if (name == "revindex") return count() - index();
  if (name == "revindex0") return count() - visited_;
  if (name == "depth") return Integer{1};
  if (name == "depth0") return Integer{0};
  if (name == "previtem" && visited_ > 1) return *item(index() - 1);
  if (name == "nextitem" && item(visited_) != nullptr) return *item(visited_);
  return Undefined{name};
}

}  // namespace assay::jinja
