#include "text/tokenizer/vocabulary.h"

#include <functional>
#include <limits>
#include <utility>

#include "text/tokenizer/refusal.h"

namespace assay {

void Vocabulary::add(std::int64_t id, std::string_view spelling) {
  if (id < 0 || id >= kMostTokens) {
    throw Refusal::damaged(fmt::format("a token's id is not between 0 and {}", kMostTokens - 1), spelling);
  }
  if (spelling.size() > kLongestToken) {
    throw Refusal::damaged(fmt::format("a token is longer than {} bytes", kLongestToken), spelling);
  }
  const auto token = static_cast<Token>(id);
  if (!contains(token)) entries_.resize(token + 1);
  Entry& entry = entries_[token];
  if (view(entry.spelling) == spelling) return;
  if (entry.spelling.size > 0) throw Refusal::damaged(fmt::format("a second token has the id {}", id), spelling);

  while (slots_.size() < 2 * entries_.size()) grow_slots();
  entry.bytes = entry.spelling = store(spelling);
  slots_[slot_of(spelling)] = token;
}

void Vocabulary::set_bytes(Token token, std::string_view bytes) {
  Entry& entry = entries_.at(token);
  if (view(entry.bytes) != bytes) entry.bytes = store(bytes);
}

std::optional<Token> Vocabulary::find(std::string_view spelling) const {
  const Token token = slots_[slot_of(spelling)];
  return token == kFreeSlot ? std::nullopt : std::optional(token);
}

Vocabulary::Extent Vocabulary::store(std::string_view text) {
  if (characters_.size() + text.size() > std::numeric_limits<std::uint32_t>::max()) {
    throw Refusal::damaged("the tokens pass 4 GB at this one", text);
  }
  const Extent extent{static_cast<std::uint32_t>(characters_.size()), static_cast<std::uint32_t>(text.size())};
  characters_ += text;
  return extent;
}

std::size_t Vocabulary::slot_of(std::string_view spelling) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = std::hash<std::string_view>{}(spelling)&mask;
  while (slots_[slot] != kFreeSlot && view(entries_[slots_[slot]].spelling) != spelling) slot = (slot + 1) & mask;
  return slot;
}

void Vocabulary::grow_slots() {
  const std::vector<Token> old = std::exchange(slots_, std::vector<Token>(2 * slots_.size(), kFreeSlot));
  for (const Token token : old) {
    if (token != kFreeSlot) slots_[slot_of(spelling(token))] = token;
  }
}

}  // namespace assay
