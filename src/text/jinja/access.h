// Looking inside a value, by Jinja2's rules. What is missing is undefined; looking inside that is an `Error`.
#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace assay::jinja {

// `value.name`: a method, or else an item. So `schema.items` is the method even where there is such a key.
Value get_attribute(Heap& heap, const Value& value, std::string_view name);

// `value[key]`: an item, or else a method.
Value get_item(Heap& heap, const Value& value, const Value& key);

// `value[start:stop:step]`, where each of the three is an integer or none.
Value get_slice(Heap& heap, const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace assay::jinja
