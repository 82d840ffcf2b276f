// JSON values as text, for answers that are written piece by piece.
#pragma once

#include <string>
#include <string_view>

namespace assay {

// Quoted and escaped. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

// The shortest number that parses back to `value`, directly or by way of a double. JSON has no infinity, so a value
// that is not finite becomes -9999.0, OpenAI's logprob of an impossible token.
std::string json_float(float value);

// Adds `item` to a list of items with commas between them.
void append_item(std::string& list, std::string_view item);

}  // namespace assay
