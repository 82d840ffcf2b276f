// Values as text, as Python writes them. The characters of a string keep their origin, escaped or not; quotes,
// punctuation and numbers are the template's.
#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace assay::jinja {

// Python's `str` and `repr`.
Text to_text(Heap& heap, const Value& value);
Text to_literal(Heap& heap, const Value& value);

// The options of Python's `json.dumps`.
struct JsonStyle {
  bool ascii_only = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};

Text to_json(Heap& heap, const Value& value, const JsonStyle& style);

}  // namespace assay::jinja
