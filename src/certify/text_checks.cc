#include <algorithm>

#include "base/error.h"
#include "certify/probe_chat.h"
#include "certify/probes.h"
#include "format/file_checks.h"
#include "text/tokenizer/utf8.h"

namespace assay {
namespace {

Fault fault_in(const char* place, const Probe& probe, std::size_t position, std::string reason) {
  return {{std::nullopt, place}, probe.name, position, std::move(reason)};
}

std::string excerpt(std::string_view text, std::size_t start) {
  const std::string_view part = text.substr(start, 32);
  return part.empty() ? "nothing more" : shown(part.substr(0, valid_utf8_prefix(part)));
}

std::optional<Fault> template_fault(const Probe& probe, const ChatTemplate* chat_template) {
  if (chat_template == nullptr) {
    return fault_in("template", probe, 0, "the model has no chat template, and the reference has one");
  }
  std::string text;
  try {
    text = render_probe_chat(*chat_template, *probe.chat).text;
  } catch (const InputError& error) {
    return fault_in("template", probe, 0, fmt::format("the template cannot render the chat ({})", error.what()));
  }
  const auto at = first_difference(text, probe.text, reads_clock(*chat_template, *probe.chat));
  if (!at) return std::nullopt;
  return fault_in("template", probe, at->theirs,
                  fmt::format("the template gives {} where the reference has {}", excerpt(text, at->ours),
                              excerpt(probe.text, at->theirs)));
}

std::optional<Fault> token_fault(const Probe& probe, const Tokenizer& tokenizer) {
  std::vector<Token> tokens = tokenizer.encode(probe.text, !probe.chat);
  if (probe.cut && tokens.size() > probe.tokens.size()) tokens.resize(probe.tokens.size());
  if (tokens == probe.tokens) return std::nullopt;

  const std::size_t position = std::ranges::mismatch(tokens, probe.tokens).in1 - tokens.begin();
  const auto token_in = [&](const std::vector<Token>& list) -> std::string {
    if (position == list.size()) return "nothing more";
    const std::string spelling = tokenizer.spelling(list[position]);
    return fmt::format("token {}{}", list[position], spelling.empty() ? "" : " (" + shown(spelling) + ")");
  };
  return fault_in(
      "tokens", probe, position,
      fmt::format("the tokenizer gives {} where the reference has {}", token_in(tokens), token_in(probe.tokens)));
}

}  // namespace

std::vector<TextCheck> check_texts(std::span<const Probe> reference, const Tokenizer& tokenizer,
                                   const ChatTemplate* chat_template) {
  std::vector<TextCheck> checks;
  for (const Probe& probe : reference) {
    if (probe.chat) checks.push_back({"template", probe.name, template_fault(probe, chat_template)});
    checks.push_back({"tokens", probe.name, token_fault(probe, tokenizer)});
  }
  return checks;
}

}  // namespace assay
