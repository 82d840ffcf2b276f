// HTML in which text stays text: `markup` escapes every argument that is not already `Markup`.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "certify/report_content.h"

namespace assay {

struct Markup {
  std::string html;

  void operator+=(const Markup& more) { html += more.html; }
};

// Safe in an element and in a quoted attribute.
inline std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : printable(text)) {
    if (std::string_view("&<>\"'").find(letter) == std::string_view::npos) {
      html += letter;
    } else {
      html += fmt::format("&#{};", static_cast<int>(letter));
    }
  }
  return html;
}

inline std::string escaped(const Markup& inner) { return inner.html; }

template <typename Number>
  requires std::is_arithmetic_v<Number>
Number escaped(Number number) {
  return number;
}

template <typename... Arguments>
Markup markup(fmt::format_string<decltype(escaped(std::declval<const Arguments&>()))...> pattern,
              const Arguments&... arguments) {
  return {fmt::format(pattern, escaped(arguments)...)};
}

}  // namespace assay
