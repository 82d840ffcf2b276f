// The small pieces of text that logs are made of: numbers, spans of time and dates.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace assay::runlog {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

inline bool is_space(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }
inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string lower_case(std::string_view text);

// The beginning of `text`, on one line and safe to print.
std::string excerpt(std::string_view text);

// The whole of `text` as a number with a decimal point. "nan" and "inf" are numbers, in either case.
std::optional<double> parse_number(std::string_view text);

// The seconds in "08:23", "0:08:23" or "1 day, 0:08:23".
std::optional<double> parse_clock(std::string_view text);

// The Unix time of "2025-01-31T08:00:00.5" or "2025-01-31 08:00:00". Only differences are used, so a zone is ignored.
std::optional<double> parse_date(std::string_view text);

}  // namespace assay::runlog
