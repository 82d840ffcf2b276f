// Python's two ways to fill a pattern, without widths or precisions. Any other field is an `Error` that names it.
#pragma once

#include "text/jinja/builtins.h"

namespace assay::jinja {

// `pattern % values`, with `%s`, `%r`, `%d` and `%%`.
Text format_percent(Heap& heap, Text pattern, const Value& values);

// `self.format(...)`, with `{}`, `{0}` and `{name}`.
Value format_braces(const Call& call);

}  // namespace assay::jinja
