#include "server/saved_answer.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/display.h"
#include "base/error.h"
#include "server/json_body.h"
#include "server/openai_answer.h"
#include "server/receipt_json.h"

namespace assay {

// What a client saw, in one form for both routes, streamed or not.
struct SavedAnswer::Shown {
  struct Choice {
    std::string text;
    std::string finish_reason;
    std::vector<Json> logprobs;  // An object for each token.
  };

  void add(const Field& response);

  bool whole = false;
  std::string_view form;  // The one field that holds the text of every choice: "text", "message" or "delta".
  std::map<std::uint32_t, Choice> choices;
  std::set<std::string> fingerprints;
  std::optional<std::array<std::int64_t, 3>> usage;  // Of the prompt, of the answers, and in all.
};

namespace {

using Shown = SavedAnswer::Shown;

constexpr std::size_t kMaxSavedValues = 20'000'000;

void add_logprobs(const Field& field, std::vector<Json>& entries) {
  const Field content = field["content"];
  for (std::size_t i = 0; i < content.size(); ++i) entries.push_back(content.at(i).object());

  const std::size_t before = entries.size();
  for (const char* name : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) {
    const Field column = field[name];
    entries.resize(std::max(entries.size(), before + column.size()));
    for (std::size_t i = 0; i < column.size(); ++i) entries[before + i][name] = column.at(i).json();
  }
}

// A client may have reordered keys, or spelt a float in another way.
bool same(const Json& shown, const Json& expected) {
  if (expected.is_number_float() && shown.is_number()) {
    const auto value = shown.get<double>();
    return std::abs(value) <= FLT_MAX && static_cast<float>(value) == expected.get<float>();
  }
  if (!expected.is_structured()) return shown == expected;
  if (shown.type() != expected.type() || shown.size() != expected.size()) return false;
  if (expected.is_array()) return std::equal(shown.begin(), shown.end(), expected.begin(), same);
  for (const auto& [key, value] : expected.items()) {
    if (!shown.contains(key) || !same(shown[key], value)) return false;
  }
  return true;
}

bool same_entry(const Json& shown, const Json& expected, bool with_alternatives) {
  for (const auto& [key, value] : expected.items()) {
    if (key == "top_logprobs" && !with_alternatives) continue;
    if (!shown.contains(key) || !same(shown[key], value)) return false;
  }
  return true;
}

// What the server shows for these events, by way of its own writer.
Shown::Choice shown_for(const std::vector<Event>& events, bool chat, bool logprobs, const Tokenizer& tokenizer) {
  const auto writer = (chat ? chat_writer : completion_writer)({.tokenizer = tokenizer, .logprobs = logprobs});
  std::string body;
  for (const Event& event : events) body = writer->write(0, event);
  const Json response = parse_json_body(body, {.max_values = SIZE_MAX});
  Shown shown;
  shown.add(Field(response));
  return std::move(shown.choices.at(0));
}

// The event with which byte `offset` of the text comes out, or else the last.
std::size_t event_at(const std::vector<Event>& events, std::size_t offset) {
  std::size_t index = 0;
  for (; index + 1 < events.size() && offset >= events[index].text.size(); ++index) offset -= events[index].text.size();
  return index;
}

std::optional<Discrepancy> compare_choice(std::uint32_t index, const Shown::Choice& shown,
                                          const Shown::Choice& expected, const std::vector<Event>& events,
                                          bool bitwise) {
  const auto at = [&](std::size_t token, const char* check, std::string_view fault) {
    return Discrepancy{check, fmt::format("Token {} of choice {} differs: {}.", token, index, fault), index, token};
  };
  if (shown.text != expected.text) {
    const std::size_t byte = std::ranges::mismatch(shown.text, expected.text).in1 - shown.text.begin();
    return at(event_at(events, byte), "text",
              fmt::format("from byte {} the response's text reads {:?}, but the tokens spell {:?}", byte,
                          shown.text.substr(byte, 30), expected.text.substr(byte, 30)));
  }
  // A response whose logprobs were thrown away claims less, but nothing false.
  for (std::size_t i = 0; !shown.logprobs.empty() && i < std::max(shown.logprobs.size(), events.size()); ++i) {
    if (i >= std::min(shown.logprobs.size(), events.size()) ||
        !same_entry(shown.logprobs[i], expected.logprobs[i], bitwise)) {
      return at(i, "response", "the response's `logprobs` are not those of the model");
    }
  }
  if (shown.finish_reason == expected.finish_reason) return std::nullopt;
  return at(events.size() - 1, "response",
            fmt::format("the response's `finish_reason` is not \"{}\"", expected.finish_reason));
}

// Calls `visit` with the JSON of each server-sent event. Assay writes every event on one line.
template <class Visit>
void for_each_event(std::string_view stream, const Visit& visit) {
  for (std::size_t number = 1; !stream.empty(); ++number) {
    std::string_view line = stream.substr(0, stream.find_first_of("\r\n"));
    stream.remove_prefix(line.size());
    stream.remove_prefix(stream.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, stream.size()));
    if (!line.starts_with("data:")) continue;
    line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ', 5)));
    if (line.starts_with("[DONE]")) continue;
    visit(parse_json_body(line, {fmt::format("Line {} of the stream", number), "give", kMaxSavedValues}));
  }
}

}  // namespace

void SavedAnswer::Shown::add(const Field& response) {
  if (const Field field = response["system_fingerprint"]) fingerprints.insert(field.text());
  if (const Field field = response["usage"])
    usage = {field["prompt_tokens"].integer(), field["completion_tokens"].integer(), field["total_tokens"].integer()};
  const Field list = response["choices"];
  std::set<std::uint32_t> indexes;
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Field given = list.at(i);
    const auto index = static_cast<std::uint32_t>(given["index"].integer(0, UINT32_MAX));
    // Text that is spread over places which no client joins would pass, and not be what its reader sees.
    if (!indexes.insert(index).second) given["index"].refuse("is that of another choice");
    Choice& choice = choices[index];
    for (const std::string_view name : {"text", "message", "delta"}) {
      if (!given[name]) continue;
      if (!form.empty() && form != name) given[name].refuse(fmt::format("stands beside `{}`", form));
      form = name;
      if (const Field text = name == "text" ? given[name] : given[name]["content"]) choice.text += text.text();
    }
    if (const Field reason = given["finish_reason"]) choice.finish_reason = reason.text();
    add_logprobs(given["logprobs"], choice.logprobs);
  }
}

SavedAnswer::SavedAnswer(std::string_view text) {
  if (text.size() > kMaxSavedBytes) {
    throw InputError("The receipt is larger than {}; give one receipt or response.", display_bytes(kMaxSavedBytes));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const auto shown = std::make_shared<Shown>();
  const auto add_response = [&](const Json& json) {
    const Field response(json);
    shown->add(response);
    if (!response["receipt"]) return;
    if (!receipt_.answers.empty()) throw InputError("The stream holds several receipts; verify one answer at a time.");
    receipt_ = read_receipt(response["receipt"]);
  };

  try {
    if (text.substr(std::min(text.size(), text.find_first_not_of("\r\n"))).starts_with("data:")) {
      for_each_event(text, add_response);
      if (shown->form == "message") throw InputError("The stream holds whole responses; verify one answer at a time.");
      shown->whole = true;
    } else if (const Json json = parse_json_body(text, {"The receipt", "give", kMaxSavedValues});
               json.contains("receipt") || json.contains("choices") || json.contains("error")) {
      add_response(json);
      shown->whole = !shown->choices.empty() && shown->form != "delta";
    } else {
      receipt_ = read_receipt(Field(json));
    }
  } catch (const FieldError& error) {
    const std::string_view fault = error.what();
    throw InputError("The receipt is malformed ({}); give it as the server wrote it.",
                     fault.substr(0, fault.size() - 1));
  }
  if (receipt_.answers.empty()) {
    throw InputError(R"(The response holds no receipt; ask with "receipt": true, and save the answer to its end.)");
  }
  shown_ = shown;
}

bool SavedAnswer::shows_text() const { return shown_->whole; }

std::vector<Discrepancy> SavedAnswer::compare(const Verification& verification, const Tokenizer& tokenizer) const {
  std::vector<Discrepancy> found;
  std::int64_t answer_tokens = 0;
  bool same_choices = shown_->choices.size() == receipt_.answers.size();
  for (std::size_t i = 0; i < receipt_.answers.size(); ++i) {
    answer_tokens += std::ssize(receipt_.answers[i].tokens);
    const auto choice = shown_->choices.find(receipt_.answers[i].choice);
    same_choices = same_choices && choice != shown_->choices.end();
    if (!shown_->whole || choice == shown_->choices.end() || i >= verification.events.size()) continue;
    const auto& [index, shown] = *choice;
    const std::vector<Event>& events = verification.events[i];
    const Shown::Choice expected = shown_for(events, shown_->form != "text", !shown.logprobs.empty(), tokenizer);
    if (auto discrepancy = compare_choice(index, shown, expected, events, verification.bitwise)) {
      found.push_back(std::move(*discrepancy));
    }
  }
  if (shown_->whole && !same_choices) found.push_back({"response", "The response's choices are not the receipt's."});
  const std::int64_t prompt_tokens = std::ssize(receipt_.request.prompt);
  if (shown_->usage && *shown_->usage != std::array{prompt_tokens, answer_tokens, prompt_tokens + answer_tokens}) {
    found.push_back({"response", "The response's `usage` does not count the receipt's tokens."});
  }
  if (shown_->fingerprints.size() > shown_->fingerprints.count(receipt_.fingerprint)) {
    found.push_back({"fingerprint", "The response's `system_fingerprint` is not the receipt's fingerprint."});
  }
  return found;
}

}  // namespace assay
