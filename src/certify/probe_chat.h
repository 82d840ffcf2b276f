// A probe's chat through a template, on any day. transformers_trace.py renders it with the same variables.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "text/chat_template.h"

namespace assay {

// `chat` is an array of messages, as JSON. Llama 3's `date_string` is fixed. Throws `InputError` as `render` does.
MarkedText render_probe_chat(const ChatTemplate& chat_template, std::string_view chat);

// Whether the template calls `strftime_now` even so.
bool reads_clock(const ChatTemplate& chat_template, std::string_view chat);

struct TextDifference {
  std::size_t ours;  // In bytes, at the start of a character.
  std::size_t theirs;
};

// With `any_date`, any number or English name of a day or a month matches any other.
std::optional<TextDifference> first_difference(std::string_view ours, std::string_view theirs, bool any_date);

}  // namespace assay
