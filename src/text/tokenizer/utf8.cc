#include "text/tokenizer/utf8.h"

#include <utility>

namespace assay {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";

struct Sequence {
  enum Kind { kValid, kUnfinished, kBroken };
  Kind kind;
  std::size_t size;
};

// utf8proc cannot tell an unfinished sequence from a broken one, nor how long a broken one is.
Sequence first_sequence(std::string_view bytes) {
  const unsigned char lead = bytes[0];
  if (lead < 0x80) return {Sequence::kValid, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Sequence::kBroken, 1};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and code points past U+10FFFF.
  unsigned char lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned char highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (std::size_t index = 1; index < size; ++index) {
    if (index == bytes.size()) return {Sequence::kUnfinished, index};
    const unsigned char byte = bytes[index];
    if (byte < lowest || byte > highest) return {Sequence::kBroken, index};
    lowest = 0x80;
    highest = 0xBF;
  }
  return {Sequence::kValid, size};
}

}  // namespace

std::string_view first_character(std::string_view text) {
  return text.empty() ? text : text.substr(0, first_sequence(text).size);
}

std::string_view last_character(std::string_view text) {
  if (text.empty()) return text;
  std::size_t start = text.size() - 1;
  while (start > 0 && is_continuation_byte(text[start])) --start;
  return text.substr(start);
}

std::size_t valid_utf8_prefix(std::string_view bytes) {
  std::size_t valid = 0;
  while (valid < bytes.size()) {
    const Sequence sequence = first_sequence(bytes.substr(valid));
    if (sequence.kind != Sequence::kValid) break;
    valid += sequence.size;
  }
  return valid;
}

std::string repair_utf8(std::string_view bytes) {
  Utf8Repair repair;
  std::string text = repair.push(bytes);
  text += repair.finish();
  return text;
}

std::string Utf8Repair::push(std::string_view bytes) {
  const std::string joined = std::exchange(unfinished_, {}).append(bytes);
  std::string text;
  for (std::string_view rest = joined; !rest.empty();) {
    const Sequence sequence = first_sequence(rest);
    if (sequence.kind == Sequence::kUnfinished) {
      unfinished_ = rest;
    } else {
      text += sequence.kind == Sequence::kValid ? rest.substr(0, sequence.size) : kReplacement;
    }
    rest.remove_prefix(sequence.size);
  }
  return text;
}

std::string Utf8Repair::finish() { return std::string(std::exchange(unfinished_, {}).empty() ? "" : kReplacement); }

}  // namespace assay
