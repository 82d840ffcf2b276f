#include "text/tokenizer/added_tokens.h"

#include "text/tokenizer/refusal.h"
#include "text/tokenizer/utf8.h"

namespace assay {

void AddedTokens::add(std::string_view text, Rule rule) {
  // Such a token could cut a character in two, and the later steps count on whole ones.
  if (valid_utf8_prefix(text) < text.size()) throw Refusal::damaged("an added token is not UTF-8", text);
  const ByteTrie::Node node = trie_.insert(text);
  rules_.resize(trie_.size());
  rules_[node] = rule;
}

std::optional<AddedTokens::Match> AddedTokens::longest_at(TracedView input, std::size_t begin) const {
  std::optional<Match> longest;
  ByteTrie::Node node = ByteTrie::kRoot;
  bool touches_request = false;
  for (std::size_t at = begin; at < input.text.size(); ++at) {
    const auto child = trie_.child(node, input.text[at]);
    if (!child) break;
    node = *child;
    touches_request = touches_request || input.origins[at] == kFromRequest;
    if (const auto& rule = rules_[node]; rule && !(rule->special && touches_request)) longest = {*rule, at + 1};
  }
  return longest;
}

void AddedTokens::split(TracedView input, const std::function<void(Token)>& on_token,
                        const std::function<void(TracedView, bool)>& on_text) const {
  const std::string_view text = input.text;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::optional<Match> match = longest_at(input, at);
    if (!match) {
      ++at;
      continue;
    }
    const Rule& rule = match->rule;
    std::size_t begin = at;
    at = match->end;
    const auto before = [&] { return last_character(text.substr(0, begin)); };
    const auto after = [&] { return first_character(text.substr(at)); };
    if (rule.single_word && (word_.occurs_in(before()) || word_.occurs_in(after()))) continue;
    while (rule.strips_left && begin > done && space_.occurs_in(before())) begin -= before().size();
    while (rule.strips_right && space_.occurs_in(after())) at += after().size();

    if (begin > done) on_text(input.slice(done, begin), done == 0);
    on_token(rule.token);
    done = at;
  }
  if (done < text.size()) on_text(input.slice(done, text.size()), done == 0);
}

}  // namespace assay
