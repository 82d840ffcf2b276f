#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "text/tokenizer/spelling.h"
#include "text/tokenizer/utf8.h"

namespace assay {
namespace {

constexpr std::int32_t kNone = -1;

std::size_t seam(const Vocabulary& vocabulary, Token left, Token right) {
  return static_cast<unsigned char>(vocabulary.spelling(left).back()) * 256U +
         static_cast<unsigned char>(vocabulary.spelling(right).front());
}

}  // namespace

std::optional<Merge> find_merge(const Vocabulary& vocabulary, std::string_view joined, std::size_t left_size,
                                std::uint32_t rank) {
  const auto left = vocabulary.find(joined.substr(0, left_size));
  const auto right = left ? vocabulary.find(joined.substr(left_size)) : std::nullopt;
  const auto result = right ? vocabulary.find(joined) : std::nullopt;
  if (!result) return std::nullopt;
  return Merge{*left, *right, *result, rank};
}

Bpe::Bpe(const Vocabulary& vocabulary, std::vector<Merge> merges, Options options)
    : options_(options), merges_(std::move(merges)), first_merge_(vocabulary.size() + 1) {
  // Every symbol needs a spelling, for its seams.
  if (options_.unknown && vocabulary.spelling(*options_.unknown).empty()) options_.unknown.reset();
  for (int value = 0; value < 256 && (options.byte_level || options.byte_fallback); ++value) {
    const char byte = static_cast<char>(value);
    byte_tokens_[value] = vocabulary.find(options.byte_level ? to_byte_level({&byte, 1}) : byte_token_spelling(value));
  }

  std::erase_if(merges_, [&](const Merge& merge) { return vocabulary.is_special(merge.result); });
  std::ranges::stable_sort(merges_, {}, [](const Merge& merge) { return std::pair(merge.left, merge.right); });
  merges_.shrink_to_fit();
  for (const Merge& merge : merges_) {
    ++first_merge_[merge.left + 1];
    seams_.set(seam(vocabulary, merge.left, merge.right));
  }
  std::partial_sum(first_merge_.begin(), first_merge_.end(), first_merge_.begin());
}

const Merge* Bpe::find(Token left, Token right) const {
  const Merge* end = merges_.data() + first_merge_[left + 1];
  const Merge* found = std::ranges::lower_bound(merges_.data() + first_merge_[left], end, right, {}, &Merge::right);
  return found != end && found->right == right ? found : nullptr;
}

void Bpe::Encoder::append(std::string_view word) {
  const Options& options = bpe_.options_;
  if (options.whole_words && word.size() <= Vocabulary::kLongestToken) {
    if (const auto token = find_plain(options.byte_level ? to_byte_level(word) : word)) {
      output_.push_back(*token);
      return;
    }
  }
  for (bool last_was_known = true; !word.empty();) {
    const std::string_view unit = options.byte_level ? word.substr(0, 1) : first_character(word);
    word.remove_prefix(unit.size());
    const bool known = options.byte_level ? push_bytes(unit) : push_character(unit);
    if (!known && options.unknown && (last_was_known || !options.fuse_unknown)) push(*options.unknown);
    last_was_known = known;
  }
  merge_and_flush();
}

std::optional<Token> Bpe::Encoder::find_plain(std::string_view spelling) const {
  const auto token = vocabulary_.find(spelling);
  return token && !vocabulary_.is_special(*token) ? token : std::nullopt;
}

bool Bpe::Encoder::push_character(std::string_view character) {
  const auto token = find_plain(character);
  if (!token) return push_bytes(character);
  push(*token);
  return true;
}

bool Bpe::Encoder::push_bytes(std::string_view bytes) {
  const auto token_of = [&](unsigned char byte) { return bpe_.byte_tokens_[byte]; };
  if (!std::ranges::all_of(bytes, [&](char byte) { return token_of(byte).has_value(); })) return false;
  for (const char byte : bytes) push(*token_of(byte));
  return true;
}

void Bpe::Encoder::push(Token token) {
  if (!symbols_.empty() && !bpe_.seams_[seam(vocabulary_, symbols_.back().token, token)]) merge_and_flush();
  const auto position = static_cast<std::int32_t>(symbols_.size());
  symbols_.push_back({.token = token, .previous = position - 1, .next = kNone});
  if (position > 0) {
    symbols_[position - 1].next = position;
    propose(position - 1);
  }
}

void Bpe::Encoder::propose(std::int32_t position) {
  if (position == kNone || symbols_[position].next == kNone) return;
  if (const Merge* merge = bpe_.find(symbols_[position].token, symbols_[symbols_[position].next].token)) {
    candidates_.push_back({merge->rank, position, merge});
    std::push_heap(candidates_.begin(), candidates_.end());
  }
}

void Bpe::Encoder::merge_and_flush() {
  while (!candidates_.empty()) {
    std::pop_heap(candidates_.begin(), candidates_.end());
    const auto [rank, position, merge] = candidates_.back();
    candidates_.pop_back();
    Symbol& left = symbols_[position];
    if (left.token != merge->left || left.next == kNone || symbols_[left.next].token != merge->right) continue;

    Symbol& right = symbols_[left.next];
    left.token = merge->result;
    left.next = right.next;
    right.token = kNone;
    if (left.next != kNone) symbols_[left.next].previous = position;
    propose(left.previous);
    propose(position);
  }
  for (const Symbol& symbol : symbols_) {
    if (symbol.token != kNone) output_.push_back(symbol.token);
  }
  symbols_.clear();
}

}  // namespace assay
