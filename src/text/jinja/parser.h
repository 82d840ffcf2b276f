// Parses the part of Jinja that chat templates use. Whatever lies outside it is refused by name.
#pragma once

#include <memory>
#include <string_view>

#include "text/jinja/syntax.h"

namespace assay::jinja {

// Throws `Error`, with the line.
std::unique_ptr<const Syntax> parse(std::string_view source);

// Throws the `Error` for a use of an unknown filter or test.
[[noreturn]] void refuse_unknown(const Expression& use);

}  // namespace assay::jinja
