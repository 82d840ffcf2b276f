#include "certify/probes.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "certify/probe_chat.h"
#include "certify/probe_texts.h"
#include "program/batch.h"
#include "text/tokenizer/utf8.h"

namespace assay {
namespace {

constexpr std::size_t kShortTokens = 192;  // Only a tokenizer with few merges reaches this.
constexpr std::size_t kLongTokens = 2048;
constexpr std::size_t kTokensPastWindow = 256;

constexpr std::size_t kShortChosen = 96;  // Shared among the short probes.
constexpr std::size_t kLongChosen = 64;
constexpr std::size_t kNearChosen = 8;  // Of the long probe's, those that are spread over its first half.
constexpr std::size_t kPromptChosen = 24;

constexpr std::size_t kAttentionTile = 128;  // The back ends' `kKeyTile`.

using Positions = std::set<std::size_t>;

// Those that hide something from a position within the context.
Positions windows_of(const Program& program) {
  Positions windows;
  for (const Op& op : program.ops) {
    const auto* attention = std::get_if<Attention>(&op);
    if (attention != nullptr && attention->window > 0 && attention->window < program.trained_context) {
      windows.insert(attention->window);
    }
  }
  return windows;
}

// Adds `count` positions from `first` on and before `end`, evenly spaced among those that are free, or all of these.
void spread(Positions& chosen, std::size_t first, std::size_t end, std::size_t count) {
  std::vector<std::size_t> free;
  for (std::size_t position = first; position < end; ++position) {
    if (!chosen.contains(position)) free.push_back(position);
  }
  count = std::min(count, free.size());
  for (std::size_t index = 0; index < count; ++index) chosen.insert(free[(2 * index + 1) * free.size() / (2 * count)]);
}

void choose_evenly(Probe& probe, std::size_t count) {
  Positions chosen{0, probe.tokens.size() - 1};
  spread(chosen, 0, probe.tokens.size(), count - chosen.size());
  probe.chosen.assign(chosen.begin(), chosen.end());
}

Positions long_positions(std::size_t length, const Positions& windows) {
  const std::size_t last = length - 1;
  Positions edges{kPageTokens, kAttentionTile, last / kPageTokens * kPageTokens, last / kAttentionTile * kAttentionTile,
                  length / 2 / kAttentionTile * kAttentionTile};
  // At `window` a row first loses a position, and at the other two a whole page and a whole tile.
  for (const std::size_t window : windows)
    edges.insert({window, window + kPageTokens - 1, window + kAttentionTile - 1});

  Positions chosen{0, last};
  for (const std::size_t edge : edges) {
    if (edge > 0 && edge < length) chosen.insert({edge - 1, edge});
  }
  const std::size_t far = std::max(length / 2, windows.empty() ? 0 : *windows.rbegin());
  spread(chosen, 0, far, kNearChosen);
  spread(chosen, far, length, kLongChosen - std::min(kLongChosen, chosen.size()));
  return chosen;
}

// A tap's verdict rests on the upper quartile of its errors, which a fault in the window must be able to move.
void choose_more_past(std::size_t window, Probe& long_probe, std::span<const Probe> all) {
  std::size_t before = 0, past = 0;
  for (const Probe& probe : all) {
    for (const std::size_t position : probe.chosen) ++(position < window ? before : past);
  }
  if (2 * past >= before) return;
  Positions chosen(long_probe.chosen.begin(), long_probe.chosen.end());
  spread(chosen, window, long_probe.tokens.size(), (before + 1) / 2 - past);
  long_probe.chosen.assign(chosen.begin(), chosen.end());
}

Probe cut_to(std::size_t limit, Probe probe) {
  probe.cut = probe.tokens.size() > limit;
  if (probe.cut) probe.tokens.resize(limit);
  if (probe.tokens.empty()) {
    throw InputError("The probe \"{}\" comes to no tokens; check the model's tokenizer and chat template.", probe.name);
  }
  return probe;
}

Probe plain_probe(std::string_view name, std::string_view text, const Tokenizer& tokenizer) {
  return {.name = std::string(name), .text = std::string(text), .tokens = tokenizer.encode(text, true)};
}

Probe chat_probe(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  std::string refusal;
  for (const std::string_view chat : chats()) {
    try {
      const MarkedText rendered = render_probe_chat(chat_template, chat);
      return {.name = "chat", .text = rendered.text, .chat = std::string(chat), .tokens = tokenizer.encode(rendered)};
    } catch (const InputError& error) {
      refusal = error.what();
    }
  }
  throw InputError("The chat template cannot render a plain chat ({}); give another with --chat-template.", refusal);
}

Probe long_probe(std::size_t length, const Tokenizer& tokenizer) {
  // Entries may share tokens where they meet, so each counts for two fewer than it has.
  std::string text;
  for (std::size_t day = 0, tokens = 0; tokens < length; ++day) {
    const std::string entry = journal_entry(day);
    tokens += std::max<std::size_t>(tokenizer.encode(entry, false).size(), 3) - 2;
    text += entry;
  }
  return cut_to(length, plain_probe("long", text, tokenizer));
}

Probe prompt_probe(std::size_t number, const std::string& text, const Tokenizer& tokenizer, std::size_t context) {
  if (text.empty()) throw InputError("Prompt {} is empty; give --prompt some text, or leave it out.", number);
  if (const std::size_t valid = valid_utf8_prefix(text); valid < text.size()) {
    throw InputError("Prompt {} is not valid UTF-8 at byte {}; convert it to UTF-8.", number, valid);
  }
  Probe probe = plain_probe(fmt::format("prompt {}", number), text, tokenizer);
  if (probe.tokens.size() > context) {
    throw InputError("Prompt {} has {} tokens, and the model's context holds {}; shorten it.", number,
                     probe.tokens.size(), context);
  }
  return cut_to(context, std::move(probe));
}

void check_vocabulary(const Probe& probe, std::size_t vocabulary) {
  if (const Token highest = std::ranges::max(probe.tokens); static_cast<std::size_t>(highest) >= vocabulary) {
    throw InputError(
        "The tokenizer gives token {} for the probe \"{}\", and the model has only {}; use its own tokenizer.", highest,
        probe.name, vocabulary);
  }
}

}  // namespace

std::vector<Probe> make_probes(const Program& program, const Tokenizer& tokenizer, const ChatTemplate* chat_template,
                               std::span<const std::string> prompts) {
  const std::size_t context = program.trained_context;
  std::vector<Probe> probes;
  for (const auto& [name, text] : short_texts()) probes.push_back(plain_probe(name, text, tokenizer));
  if (chat_template != nullptr) probes.push_back(chat_probe(*chat_template, tokenizer));
  const std::size_t short_count = probes.size();
  for (Probe& probe : probes) {
    probe = cut_to(std::min(kShortTokens, context), std::move(probe));
    choose_evenly(probe, kShortChosen / short_count);
  }

  const Positions windows = windows_of(program);
  const std::size_t widest = windows.empty() ? 0 : *windows.rbegin();
  probes.push_back(long_probe(std::min(std::max(kLongTokens, widest + kTokensPastWindow), context), tokenizer));
  const Positions chosen = long_positions(probes.back().tokens.size(), windows);
  probes.back().chosen.assign(chosen.begin(), chosen.end());

  for (std::size_t index = 0; index < prompts.size(); ++index) {
    probes.push_back(prompt_probe(index + 1, prompts[index], tokenizer, context));
    choose_evenly(probes.back(), kPromptChosen);
  }
  choose_more_past(widest, probes[short_count], probes);
  for (const Probe& probe : probes) check_vocabulary(probe, program.vocabulary());
  return probes;
}

}  // namespace assay
