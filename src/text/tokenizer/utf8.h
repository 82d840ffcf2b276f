// UTF-8 in whole characters. Each ill-formed stretch becomes one U+FFFD by Unicode's rule of maximal subparts, which
// Python and Rust follow too.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace assay {

inline bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

// The first and the last character of a valid text. Empty for an empty one.
std::string_view first_character(std::string_view text);
std::string_view last_character(std::string_view text);

// How many bytes at the start are whole, valid characters.
std::size_t valid_utf8_prefix(std::string_view bytes);

std::string repair_utf8(std::string_view bytes);

// `repair_utf8` for bytes that come in pieces. It holds back a character until that is complete or broken.
class Utf8Repair {
 public:
  std::string push(std::string_view bytes);
  std::string finish();

 private:
  std::string unfinished_;
};

}  // namespace assay
