#include "runlog/text.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>

#include "base/display.h"

namespace assay::runlog {
namespace {

// Takes the digits at the front of `text`.
std::optional<unsigned> take_count(std::string_view& text) {
  unsigned count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return count;
}

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 160;
  std::size_t end = std::min(text.size(), kLongest);
  while (end > 0 && end < text.size() && (text[end] & 0xC0) == 0x80) --end;  // Not inside a UTF-8 character.
  return on_one_line(text.substr(0, end));
}

std::optional<double> parse_number(std::string_view text) {
  take(text, "+");
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
  if (error == std::errc::result_out_of_range) return std::strtod(std::string(text).c_str(), nullptr);
  return number;
}

std::optional<double> parse_clock(std::string_view text) {
  std::optional<unsigned> count = take_count(text);
  double days = 0;
  if (count && (take(text, " day, ") || take(text, " days, "))) {
    days = *count;
    count = take_count(text);
  }
  if (!count || !text.starts_with(':')) return std::nullopt;
  double seconds = *count;
  while (take(text, ":")) {
    count = take_count(text);
    if (!count) return std::nullopt;
    seconds = seconds * 60 + *count;
  }
  if (text.empty()) return days * 86400 + seconds;
  const std::optional<double> fraction = text.front() == '.' ? parse_number(text) : std::nullopt;
  return fraction ? std::optional(days * 86400 + seconds + *fraction) : std::nullopt;
}

std::optional<double> parse_date(std::string_view text) {
  const auto year = take_count(text);
  const auto month = take(text, "-") ? take_count(text) : std::nullopt;
  const auto day = take(text, "-") ? take_count(text) : std::nullopt;
  if (!year || !month || !day || !(take(text, "T") || take(text, " "))) return std::nullopt;
  const auto date = std::chrono::year(static_cast<int>(*year)) / std::chrono::month(*month) / std::chrono::day(*day);
  const auto clock = parse_clock(text.substr(0, text.find_first_not_of("0123456789:.")));
  if (!date.ok() || !clock) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) * 86400 + *clock;
}

}  // namespace assay::runlog
