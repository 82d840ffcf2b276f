#include "base/display.h"

#include <fmt/format.h>

#include <algorithm>

namespace assay {

std::string display_bytes(std::uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 999.5e6) return fmt::format("{:.1f} GB", size / 1e9);
  if (size >= 999.5e3) return fmt::format("{:.0f} MB", size / 1e6);
  if (size >= 1e3) return fmt::format("{:.0f} kB", size / 1e3);
  return fmt::format("{} B", bytes);
}

std::string without_controls(std::string_view text) {
  std::string kept;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte >= 0x80 && byte <= 0x9F && kept.ends_with('\xC2')) {
      kept.pop_back();  // U+0080 to U+009F, the second range of controls.
    } else if ((byte >= 0x20 && byte != 0x7F) || letter == '\n' || letter == '\t') {
      kept += letter;
    }
  }
  return kept;
}

std::string on_one_line(std::string_view text) {
  std::string line = without_controls(text);
  std::ranges::replace_if(line, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  return line;
}

}  // namespace assay
