// Builds a tokenizer from a GGUF file's metadata, to give the ids that llama.cpp gives.
#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "format/gguf.h"
#include "text/tokenizer.h"
#include "text/tokenizer/gguf_word_rules.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/refusal.h"
#include "text/tokenizer/spelling.h"
#include "text/tokenizer/utf8.h"

namespace assay {
namespace {

enum TokenType : std::int64_t { kNormal = 1, kUnknown = 2, kControl = 3, kUserDefined = 4, kUnused = 5, kByte = 6 };

// Files name one or two end tokens and converters mistype some, so these are end tokens whatever their type.
constexpr auto kEndOfTurn =
    std::to_array<std::string_view>({"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>",
                                     "<|endoftext|>", "<|end_of_text|>", "<EOT>", "<｜end▁of▁sentence｜>"});
// These end an answer only as control tokens: in some vocabularies "</s>" is just HTML.
constexpr auto kEndIfControl = std::to_array<std::string_view>(
    {"</s>", "<eos>", "<|fim_pad|>", "<fim_pad>", "<|repo_name|>", "<reponame>", "<|file_sep|>"});

std::string key(std::string_view name) { return "tokenizer.ggml." + std::string(name); }

bool flag(const GgufFile& file, std::string_view name, bool otherwise) {
  return file.has(key(name)) ? file.flag(key(name)) : otherwise;
}

// Converters write an id past the vocabulary for "none".
std::optional<Token> token_id(const GgufFile& file, std::string_view role, const Vocabulary& vocabulary,
                              std::optional<Token> otherwise = std::nullopt) {
  const std::string name = key(role) + "_token_id";
  const std::int64_t id = file.has(name) ? file.integer(name) : otherwise.value_or(-1);
  return vocabulary.contains(id) ? std::optional(static_cast<Token>(id)) : std::nullopt;
}

void check_length(std::size_t length, std::string_view name, const Vocabulary& vocabulary) {
  if (length != vocabulary.size()) throw Refusal::damaged("a list does not have one entry a token", key(name));
}

void read_tokens(const GgufFile& file, bool byte_level, TokenizerParts& parts) {
  Vocabulary& vocabulary = parts.vocabulary;
  for (const std::string_view spelling : file.texts(key("tokens"))) vocabulary.add(vocabulary.size(), spelling);
  auto types = file.has(key("token_type")) ? file.integers(key("token_type"))
                                           : std::vector<std::int64_t>(vocabulary.size(), kNormal);
  check_length(types.size(), "token_type", vocabulary);
  for (const std::string_view spelling : kEndOfTurn) {
    if (const auto token = vocabulary.find(spelling)) types[*token] = kControl;
  }

  for (Token token = 0; token < std::ssize(types); ++token) {
    const std::string_view spelling = vocabulary.spelling(token);
    const std::int64_t type = types[token];
    const bool special = type == kControl || type == kUnknown;
    const bool added = special || type == kUserDefined;
    if (special) vocabulary.set_special(token);
    if (added) parts.raw_tokens.add(spelling, {.token = token, .special = special});

    if (type == kUnused) {
      vocabulary.set_bytes(token, "");
    } else if (byte_level) {
      if (!added) vocabulary.set_bytes(token, from_byte_level(spelling));
    } else if (const auto byte = byte_of_byte_token(spelling)) {
      vocabulary.set_bytes(token, {&*byte, 1});
    } else {
      vocabulary.set_bytes(token, replace_all(spelling, kSpaceMark, " "));
    }
  }
}

void read_end_tokens(const GgufFile& file, std::optional<Token> default_eos, TokenizerParts& parts) {
  const Vocabulary& vocabulary = parts.vocabulary;
  const auto add = [&](std::optional<Token> token) {
    if (token && std::ranges::count(parts.end_tokens, *token) == 0) parts.end_tokens.push_back(*token);
  };
  add(token_id(file, "eos", vocabulary, default_eos));
  for (const char* role : {"eot", "eom", "fim_pad", "fim_rep", "fim_sep"}) add(token_id(file, role, vocabulary));
  for (const std::string_view spelling : kEndOfTurn) add(vocabulary.find(spelling));
  for (const std::string_view spelling : kEndIfControl) {
    if (const auto token = vocabulary.find(spelling); token && vocabulary.is_special(*token)) add(token);
  }
}

struct RoleDefaults {
  std::optional<Token> bos;
  std::optional<Token> eos;
  bool adds_bos;
};

void read_roles(const GgufFile& file, RoleDefaults defaults, TokenizerParts& parts) {
  parts.bos = token_id(file, "bos", parts.vocabulary, defaults.bos);
  const auto eos = token_id(file, "eos", parts.vocabulary, defaults.eos);
  if (parts.bos && flag(file, "add_bos_token", defaults.adds_bos)) parts.before = {*parts.bos};
  if (eos && flag(file, "add_eos_token", false)) parts.after = {*eos};
  read_end_tokens(file, defaults.eos, parts);
}

std::vector<Merge> listed_merges(const GgufFile& file, const Vocabulary& vocabulary) {
  std::vector<Merge> merges;
  for (const std::string_view both : file.texts(key("merges"))) {
    const std::size_t space = both.find(' ', 1);
    if (space == std::string_view::npos) throw Refusal::damaged("a merge is not a pair", both);
    // Converters respell added tokens, which leaves merges that can never apply.
    if (const auto merge = find_merge(vocabulary, std::string(both).erase(space, 1), space, merges.size())) {
      merges.push_back(*merge);
    }
  }
  return merges;
}

// A higher score gives a lower rank, and equal scores give equal ranks.
std::uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<std::uint32_t>(score == 0 ? 0.0F : score);
  return score < 0 ? bits : 0x7FFFFFFFU - bits;
}

// SentencePiece lists no merges: any two tokens merge if they spell a third, in the order of its score.
std::vector<Merge> scored_merges(const GgufFile& file, const Vocabulary& vocabulary) {
  const std::vector<float> scores = file.numbers(key("scores"));
  check_length(scores.size(), "scores", vocabulary);
  std::vector<Merge> merges;
  for (Token token = 0; token < std::ssize(scores); ++token) {
    const std::string_view spelling = vocabulary.spelling(token);
    for (std::size_t cut = 1; cut < spelling.size(); ++cut) {
      if (is_continuation_byte(spelling[cut])) continue;
      if (const auto merge = find_merge(vocabulary, spelling, cut, rank_of(scores[token]))) merges.push_back(*merge);
    }
  }
  return merges;
}

TokenizerParts read_byte_level(const GgufFile& file) {
  if (!file.has(key("pre"))) throw Refusal::damaged("it does not name its pre-tokenizer", key("pre"));
  GgufWordRules rules = gguf_word_rules(file.text(key("pre")));
  TokenizerParts parts;
  parts.pre_tokenizer = std::move(rules.pre_tokenizer);
  read_tokens(file, true, parts);
  read_roles(file, {.adds_bos = rules.adds_bos}, parts);
  parts.bpe = Bpe(parts.vocabulary, listed_merges(file, parts.vocabulary),
                  {.byte_level = true, .whole_words = rules.whole_words});
  return parts;
}

TokenizerParts read_sentencepiece(const GgufFile& file) {
  TokenizerParts parts;
  parts.drops_leading_space = flag(file, "add_space_prefix", true);
  if (parts.drops_leading_space) parts.normalizer.steps.emplace_back(Normalizer::Prepend{" "});
  parts.pre_tokenizer.steps.emplace_back(PreTokenizer::MarkSpaces{std::string(kSpaceMark)});
  read_tokens(file, false, parts);
  read_roles(file, {.bos = 1, .eos = 2, .adds_bos = true}, parts);
  parts.bpe =
      Bpe(parts.vocabulary, scored_merges(file, parts.vocabulary),
          {.byte_fallback = true, .unknown = token_id(file, "unknown", parts.vocabulary, 0), .fuse_unknown = true});
  return parts;
}

}  // namespace

Tokenizer Tokenizer::from_gguf(const GgufFile& file) {
  try {
    const std::string_view model = file.text(key("model"));
    if (model != "gpt2" && model != "llama") throw Refusal::unknown("model", model);
    return Tokenizer(
        std::make_shared<const TokenizerParts>(model == "gpt2" ? read_byte_level(file) : read_sentencepiece(file)));
  } catch (const Refusal& refusal) {
    throw refusal.in_file(file.path());
  }
}

}  // namespace assay
