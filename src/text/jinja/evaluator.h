// Runs a template. Each pass of a loop, each macro call and each captured block has its own variables; an `if` has not.
#pragma once

#include "text/jinja/syntax.h"

namespace assay::jinja {

// The text views memory of all three arguments. Throws `Error`, with the line, or `Refusal`.
Text evaluate(const Syntax& syntax, const Dict& variables, Heap& heap);

}  // namespace assay::jinja
