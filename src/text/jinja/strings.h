// Python's operations on strings, which keep the origin of every byte. Each takes linear time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace assay::jinja {

// The offset in bytes, or `npos`.
std::size_t search(Heap& heap, std::string_view text, std::string_view wanted);
std::size_t search_backwards(Heap& heap, std::string_view text, std::string_view wanted);

// Takes `characters` off the ends, or white space where there are none.
enum class Ends { kLeft, kRight, kBoth };
Text strip(Heap& heap, const Text& text, const std::optional<Text>& characters, Ends ends);

// Cuts at each `separator`, or at runs of white space where there is none. A negative `most` is no limit.
List split(Heap& heap, Text text, const std::optional<Text>& separator, std::int64_t most);
List split_backwards(Heap& heap, Text text, const std::optional<Text>& separator, std::int64_t most);
List split_lines(Heap& heap, const Text& text, bool keep_ends);

Text replace(Heap& heap, Text text, const Text& old_part, const Text& new_part, std::int64_t most);

Text lower(Heap& heap, const Text& text);
Text upper(Heap& heap, const Text& text);
Text capitalize(Heap& heap, const Text& text);

// The method `title` starts a word after anything without case; the filter only after a space, hyphen or bracket.
Text title_by_letters(Heap& heap, const Text& text);
Text title_by_words(Heap& heap, const Text& text);

Text escape_html(Heap& heap, const Text& text);

}  // namespace assay::jinja
