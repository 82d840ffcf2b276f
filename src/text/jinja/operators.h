// Python's operators. Each throws `Error` where Python raises one, and where an integer leaves 128 bits.
#pragma once

#include <compare>
#include <string_view>

#include "text/jinja/value.h"

namespace assay::jinja {

using Operator = Value (*)(Heap& heap, const Value& left, const Value& right);

// By its spelling in a template, such as "//" or "not in". The spelling must be one.
Operator find_operator(std::string_view spelling);

Value add(Heap& heap, const Value& left, const Value& right);
Value multiply(Heap& heap, const Value& left, const Value& right);
Value modulo(Heap& heap, const Value& left, const Value& right);
std::partial_ordering order(Heap& heap, const Value& left, const Value& right);
bool contains(Heap& heap, const Value& container, const Value& item);

}  // namespace assay::jinja
