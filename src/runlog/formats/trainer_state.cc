#include "runlog/formats/trainer_state.h"

#include "runlog/text.h"

namespace assay::runlog {
namespace {

constexpr std::string_view kHistoryKey = "\"log_history\"";
constexpr std::size_t kLongestPiece = 1 << 20;

}  // namespace

std::optional<bool> TrainerState::begins(std::string_view head) {
  constexpr std::size_t kReach = 16 << 10;
  const bool may_grow = head.size() < kReach;
  head = head.substr(0, kReach);
  if (head.starts_with(kByteOrderMark)) head.remove_prefix(kByteOrderMark.size());
  head = trimmed(head);
  if (!head.empty() && head.front() != '{') return false;
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t index = 0; index < head.size(); ++index) {
    if (!in_string && depth == 1 && head.substr(index).starts_with(kHistoryKey)) return true;
    if (head[index] == '"' || (in_string && head[index] == '\n')) in_string = !in_string;
    if (in_string && head[index] == '\\') ++index;
    if (in_string) continue;
    // The second test is for JSON Lines whose first row is broken.
    if (head[index] == '{' && depth++ > 0 && head[index - 1] == '\n') return false;
    if (head[index] == '}' && --depth == 0) return false;
  }
  return may_grow ? std::nullopt : std::optional(false);
}

TrainerState::TrainerState(RunBuilder& builder) : builder_(builder) {
  builder_.run().format = Format::kTrainerState;
  builder_.run().counting.fractional_epochs = true;
}

void TrainerState::feed(std::string_view bytes) {
  for (const char letter : bytes) {
    if (letter == '\n') ++line_;
    if (in_string_ || (!is_space(letter) && !closed_ && (depth_ > 0 || letter == '{'))) take(letter);
  }
}

void TrainerState::take(char letter) {
  const bool opens = !in_string_ && (letter == '{' || letter == '[');
  const bool closes = !in_string_ && (letter == '}' || letter == ']');
  if (letter == '"' && !escaped_) in_string_ = !in_string_;
  escaped_ = in_string_ && !escaped_ && letter == '\\';

  if (opens && ++depth_ == 2 && outer_.ends_with(std::string(kHistoryKey) + ':')) {
    in_history_ = true;
    outer_ += "[]";
    return;
  }
  std::string& piece = in_history_ ? row_ : outer_;
  if ((!in_history_ || depth_ > 2) && piece.size() < kLongestPiece) piece += letter;
  if (!closes) return;
  --depth_;
  if (in_history_ && depth_ == 2) read_row();
  if (depth_ == 1) in_history_ = false;
  if (depth_ == 0) read_outer();
}

void TrainerState::read_row() {
  if (dict_.parse(row_)) {
    dict_.fill(entry_, builder_, Format::kTrainerState);
    builder_.add(entry_);
  } else {
    builder_.skip(line_, row_);
  }
  row_.clear();
}

void TrainerState::read_outer() {
  closed_ = true;
  if (!dict_.parse(outer_)) return builder_.skip(line_, outer_);
  dict_.fill(entry_, builder_, Format::kTrainerState);
  // Its other numbers are settings, and its place is that of the checkpoint, which may be past the last row.
  Entry facts{.facts = entry_.facts};
  builder_.add(facts);
  builder_.run().facts.step = entry_.step;
  builder_.run().facts.epoch = entry_.epoch;
}

void TrainerState::finish() {
  if (!closed_) builder_.doubt("The file ends before its last brace, so it is cut short or still being written.");
}

}  // namespace assay::runlog
