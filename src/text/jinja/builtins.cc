#include "text/jinja/builtins.h"

#include <algorithm>

#include "text/jinja/error.h"

namespace assay::jinja {

const Value& Argument::value() const {
  if (!is_given()) throw Error("the argument `{}` is missing", name_);
  return *value_;
}

void Call::bind_into(std::span<const std::string_view> names, std::span<Argument> bound) const {
  if (positional.size() > names.size()) throw Error("`{}` is given too many arguments", name);
  heap.step(names.size() * (1 + named.size()));
  for (std::size_t index = 0; index < names.size(); ++index) {
    bound[index] = {names[index], index < positional.size() ? &positional[index] : nullptr};
  }
  for (const auto& [key, value] : named) {
    const std::size_t index = std::ranges::find(names, key) - names.begin();
    if (index == names.size()) throw Error("`{}` has no parameter `{}`", name, key);
    if (bound[index].is_given()) throw Error("`{}` is given `{}` twice", name, key);
    bound[index] = {key, &value};
  }
}

const Value& Call::only_self() const {
  bind_into({}, {});
  return self;
}

const NamedBuiltin* find_in(std::span<const NamedBuiltin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &NamedBuiltin::name);
  return found == table.end() ? nullptr : &*found;
}

const NamedBuiltin* find_filter(std::string_view name) {
  const NamedBuiltin* found = find_scalar_filter(name);
  return found != nullptr ? found : find_sequence_filter(name);
}

}  // namespace assay::jinja
