// Cuts a template into lexemes, and applies Jinja2's rules for white space as transformers sets them: `trim_blocks`,
// `lstrip_blocks`, any line ending read as a line feed, and one dropped from the end.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace assay::jinja {

struct Lexeme {
  // The delimiters `{{`, `}}`, `{%` and `%}` are symbols.
  enum class Kind { kData, kName, kString, kInteger, kFloat, kSymbol, kEnd };

  Kind kind;
  std::string text;  // A string has its escapes resolved, and a number has no underscores.
  int line;
};

// The last lexeme is `kEnd`. Throws `Error`.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace assay::jinja
