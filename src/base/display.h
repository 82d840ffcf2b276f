// Text for people to read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace assay {

// "269 MB", "1.2 GB": decimal units.
std::string display_bytes(std::uint64_t bytes);

// `text` without the control characters that steer a terminal. Line feeds and tabs stay.
std::string without_controls(std::string_view text);

// The same, with spaces for line feeds and tabs.
std::string on_one_line(std::string_view text);

}  // namespace assay
