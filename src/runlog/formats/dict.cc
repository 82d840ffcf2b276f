#include "runlog/formats/dict.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "runlog/text.h"

namespace assay::runlog {
namespace {

bool is_quote(char letter) { return letter == '"' || letter == '\''; }

}  // namespace

bool Dict::parse(std::string_view text) {
  rest_ = text;
  members_.clear();
  if (!unescaped_.empty()) unescaped_.clear();
  if (!take('{')) return false;
  single_quoted_ = trimmed(rest_).starts_with('\'');
  while (!take('}')) {
    const auto key = take_string();
    if (!key || !take(':') || !take_value(members_.emplace_back(Member{.key = *key}))) return false;
    if (!take(',')) return take('}');
  }
  return true;
}

bool Dict::has(std::string_view key) const { return std::ranges::find(members_, key, &Member::key) != members_.end(); }

void Dict::fill(Entry& entry, RunBuilder& builder, Format format) const {
  entry.clear();
  for (const Member& member : members_) entry.take(builder.column(member.key), member.number, member.text, format);
}

// Passes the spaces before `letter` even when that is not there.
bool Dict::take(char letter) {
  while (!rest_.empty() && is_space(rest_.front())) rest_.remove_prefix(1);
  if (!rest_.starts_with(letter)) return false;
  rest_.remove_prefix(1);
  return true;
}

std::optional<std::string_view> Dict::take_raw_string() {
  if (rest_.empty() || !is_quote(rest_.front())) return std::nullopt;
  std::size_t end = 1;
  while (end < rest_.size() && rest_[end] != rest_.front()) end += rest_[end] == '\\' ? 2 : 1;
  if (end >= rest_.size()) return std::nullopt;
  const std::string_view inside = rest_.substr(1, end - 1);
  rest_.remove_prefix(end + 1);
  return inside;
}

std::optional<std::string_view> Dict::take_string() {
  const auto raw = take_raw_string();
  if (!raw || raw->find('\\') == std::string_view::npos) return raw;
  const Json string = Json::parse('"' + std::string(*raw) + '"', nullptr, false);
  if (!string.is_string()) return raw;
  return unescaped_.emplace_back(string.get<std::string>());
}

bool Dict::take_value(Member& member) {
  while (!rest_.empty() && is_space(rest_.front())) rest_.remove_prefix(1);
  if (!rest_.empty() && is_quote(rest_.front())) {
    const auto text = take_string();
    if (text) member = {member.key, *text, parse_number(*text)};
    return text.has_value();
  }

  const std::string_view start = rest_;
  std::size_t depth = 0;
  while (!rest_.empty() && (depth > 0 || (rest_.front() != ',' && rest_.front() != '}'))) {
    const char letter = rest_.front();
    if (is_quote(letter)) {
      if (depth == 0 || !take_raw_string()) return false;
      continue;
    }
    if (letter == '{' || letter == '[' || letter == '(') ++depth;
    if ((letter == '}' || letter == ']' || letter == ')') && depth-- == 0) return false;
    rest_.remove_prefix(1);
  }
  std::string_view value = trimmed(start.substr(0, start.size() - rest_.size()));
  if (value.empty() || rest_.empty()) return false;
  if (value.front() == '{' || value.front() == '[' || value.front() == '(') return true;
  if (value.ends_with(')')) {
    value.remove_prefix(value.find('(') + 1);
    value = value.substr(0, value.find_first_of(",)"));
  }
  member.number = parse_number(value);
  if (member.number) member.text = value;
  return true;
}

}  // namespace assay::runlog
