#include "certify/probe_chat.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/tokenizer/utf8.h"

namespace assay {
namespace {

constexpr std::string_view kDateNames[] = {"Monday",   "Tuesday", "Wednesday", "Thursday",  "Friday",  "Saturday",
                                           "Sunday",   "January", "February",  "March",     "April",   "May",
                                           "June",     "July",    "August",    "September", "October", "November",
                                           "December", "AM",      "PM"};

Json probe_variables() { return {{"date_string", "14 Mar 2025"}}; }

// The length of the number or name that `text` starts with, or 0. A number takes in the spaces that pad it.
std::size_t date_part(std::string_view text) {
  const std::size_t start = std::min(text.find_first_not_of(' '), text.size());
  const std::size_t end = std::min(text.find_first_not_of("0123456789", start), text.size());
  if (end > start) return end;
  for (const std::string_view name : kDateNames) {
    if (text.starts_with(name)) return name.size();
    if (name.size() > 3 && text.starts_with(name.substr(0, 3))) return 3;
  }
  return 0;
}

}  // namespace

MarkedText render_probe_chat(const ChatTemplate& chat_template, std::string_view chat) {
  return chat_template.render(Json::parse(chat), probe_variables(), true);
}

bool reads_clock(const ChatTemplate& chat_template, std::string_view chat) {
  // A variable hides the function, and calling it fails.
  Json variables = probe_variables();
  variables["strftime_now"] = true;
  try {
    chat_template.render(Json::parse(chat), variables, true);
    return false;
  } catch (const InputError&) {
    return true;
  }
}

std::optional<TextDifference> first_difference(std::string_view ours, std::string_view theirs, bool any_date) {
  TextDifference at{0, 0};
  while (at.ours < ours.size() || at.theirs < theirs.size()) {
    const std::string_view our_rest = ours.substr(at.ours), their_rest = theirs.substr(at.theirs);
    std::size_t our_step = any_date ? date_part(our_rest) : 0, their_step = any_date ? date_part(their_rest) : 0;
    if (our_step == 0 || their_step == 0) {
      if (first_character(our_rest) != first_character(their_rest)) return at;
      our_step = their_step = first_character(our_rest).size();
    }
    at = {at.ours + our_step, at.theirs + their_step};
  }
  return std::nullopt;
}

}  // namespace assay
