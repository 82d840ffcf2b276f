#include "server/openai_answer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>
#include <functional>
#include <random>
#include <span>

#include "server/json_text.h"
#include "server/receipt_json.h"
#include "text/tokenizer/utf8.h"

namespace assay {
namespace {

constexpr std::string_view kDone = "data: [DONE]\n\n";

std::string random_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}", random(), random(), random());
}

std::span<const unsigned char> unsigned_bytes(std::string_view text) {
  return {reinterpret_cast<const unsigned char*>(text.data()), text.size()};
}

// One choice, as far as the two shapes agree. A chunk of a stream and a whole answer both hold what has come since
// the last one.
class Choice {
 public:
  explicit Choice(const WriterOptions& options) : options_(options) {}
  virtual ~Choice() = default;

  // Whether the event holds anything that the client will see.
  bool add(const Event& event) {
    text_ += event.text;
    finish_ = event.finish;
    const bool has_logprob = options_.logprobs && event.token && event.logprob;
    if (has_logprob) add_logprobs({*event.token, *event.logprob}, event.top);
    return !event.text.empty() || has_logprob || event.finish;
  }

  std::string take(std::size_t index) {
    const char* reason = finish_ == Finish::length ? R"("length")" : R"("stop")";
    return fmt::format(R"({{"index":{},{},"logprobs":{},"finish_reason":{}}})", index,
                       text_member(json_string(std::exchange(text_, {}))), options_.logprobs ? take_logprobs() : "null",
                       finish_ ? reason : "null");
  }

 protected:
  const WriterOptions& options() const { return options_; }

 private:
  // The member of a choice that carries `text`, which is JSON.
  virtual std::string text_member(const std::string& text) = 0;
  virtual void add_logprobs(Logprob chosen, std::span<const Logprob> top) = 0;
  virtual std::string take_logprobs() = 0;

  const WriterOptions& options_;
  std::string text_;
  std::optional<Finish> finish_;
};

class ChatChoice final : public Choice {
 public:
  using Choice::Choice;

 private:
  std::string text_member(const std::string& text) override {
    if (!options().streamed) {
      return fmt::format(R"("message":{{"role":"assistant","content":{},"refusal":null}})", text);
    }
    return fmt::format(R"("delta":{{{}"content":{}}})", std::exchange(role_sent_, true) ? "" : R"("role":"assistant",)",
                       text);
  }

  void add_logprobs(Logprob chosen, std::span<const Logprob> top) override {
    std::string alternatives;
    for (const Logprob& logprob : top) append_item(alternatives, fmt::format("{{{}}}", members(logprob)));
    append_item(entries_, fmt::format(R"({{{},"top_logprobs":[{}]}})", members(chosen), alternatives));
  }

  std::string take_logprobs() override {
    return fmt::format(R"({{"content":[{}],"refusal":null}})", std::exchange(entries_, {}));
  }

  std::string members(Logprob logprob) const {
    const std::string_view bytes = options().tokenizer.bytes(logprob.token);
    return fmt::format(R"("token":{},"logprob":{},"bytes":[{}])", json_string(bytes), json_float(logprob.value),
                       fmt::join(unsigned_bytes(bytes), ","));
  }

  bool role_sent_ = false;
  std::string entries_;
};

class CompletionChoice final : public Choice {
 public:
  using Choice::Choice;

 private:
  std::string text_member(const std::string& text) override { return R"("text":)" + text; }

  void add_logprobs(Logprob chosen, std::span<const Logprob> top) override {
    append_item(tokens_, name(chosen.token));
    append_item(values_, json_float(chosen.value));
    append_item(offsets_, std::to_string(characters_));
    if (!options().tokenizer.is_special(chosen.token)) {
      characters_ += std::ranges::count_if(options().tokenizer.bytes(chosen.token), std::not_fn(is_continuation_byte));
    }

    // The chosen token is always among the alternatives. Of two tokens with one text, the likelier stands for both.
    std::vector<std::string> names;
    std::string alternatives;
    const auto add = [&](Logprob logprob) {
      std::string key = name(logprob.token);
      if (std::ranges::find(names, key) != names.end()) return;
      append_item(alternatives, fmt::format("{}:{}", key, json_float(logprob.value)));
      names.push_back(std::move(key));
    };
    std::ranges::for_each(top, add);
    add(chosen);
    append_item(alternatives_, fmt::format("{{{}}}", alternatives));
  }

  std::string take_logprobs() override {
    return fmt::format(R"({{"tokens":[{}],"token_logprobs":[{}],"top_logprobs":[{}],"text_offset":[{}]}})",
                       std::exchange(tokens_, {}), std::exchange(values_, {}), std::exchange(alternatives_, {}),
                       std::exchange(offsets_, {}));
  }

  // This shape has no `bytes`, so a token that is part of a character is spelt out.
  std::string name(Token token) const {
    const std::string_view bytes = options().tokenizer.bytes(token);
    if (valid_utf8_prefix(bytes) == bytes.size()) return json_string(bytes);
    return json_string(fmt::format("bytes:\\x{:02x}", fmt::join(unsigned_bytes(bytes), "\\x")));
  }

  std::string tokens_;
  std::string values_;
  std::string alternatives_;
  std::string offsets_;
  std::size_t characters_ = 0;
};

template <class Shape>
class OpenAiWriter final : public AnswerWriter {
 public:
  OpenAiWriter(WriterOptions options, std::string_view id_prefix, std::string_view object)
      : options_(std::move(options)),
        head_(fmt::format(R"("id":"{}-{}","object":"{}","created":{},"model":{},"system_fingerprint":"{}")", id_prefix,
                          random_id(), object, std::time(nullptr), json_string(options_.model),
                          options_.provenance.fingerprint.text())),
        choices_(options_.choices, Shape(options_)) {}
  OpenAiWriter(const OpenAiWriter&) = delete;
  OpenAiWriter& operator=(const OpenAiWriter&) = delete;

  std::string write(std::uint32_t choice, const Event& event) override {
    const bool visible = choices_.at(choice).add(event);
    if (event.token) ++generated_tokens_;
    if (event.finish && choice == 0) cached_tokens_ = event.cached_tokens;
    if (event.transcript) transcripts_.push_back(event.transcript);
    const bool last = event.finish && ++finished_ == choices_.size();

    if (!options_.streamed) return last ? envelope(take_all(), usage() + receipt()) : "";
    if (!visible) return "";
    const std::string news = choices_[choice].take(choice);
    const std::string ending = last ? receipt() : "";
    std::string events = chunk(news, options_.stream_usage ? R"(,"usage":null)" : ending);
    if (last && options_.stream_usage) events += chunk("", usage() + ending);
    if (last) events += kDone;
    return events;
  }

  std::string write_failure(const ApiError& error) override {
    return fmt::format("data: {}\n\n{}", error.json(), kDone);
  }

 private:
  std::string take_all() {
    std::string all;
    for (std::size_t i = 0; i < choices_.size(); ++i) append_item(all, choices_[i].take(i));
    return all;
  }

  // This and the next are members that follow `choices`, each with the comma before it.
  std::string usage() const {
    return fmt::format(R"(,"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                       R"("prompt_tokens_details":{{"cached_tokens":{}}}}})",
                       options_.prompt_tokens, generated_tokens_, options_.prompt_tokens + generated_tokens_,
                       cached_tokens_);
  }

  std::string receipt() const {
    return transcripts_.empty() ? "" : R"(,"receipt":)" + receipt_json(make_receipt(options_.provenance, transcripts_));
  }

  std::string envelope(std::string_view choices, std::string_view members) const {
    return fmt::format(R"({{{},"choices":[{}]{}}})", head_, choices, members);
  }

  std::string chunk(std::string_view choice, std::string_view members) const {
    return fmt::format("data: {}\n\n", envelope(choice, members));
  }

  WriterOptions options_;
  std::string head_;
  std::vector<Shape> choices_;  // They refer to `options_`.
  std::vector<std::shared_ptr<const Transcript>> transcripts_;
  std::size_t finished_ = 0;
  std::size_t generated_tokens_ = 0;
  std::size_t cached_tokens_ = 0;
};

}  // namespace

std::unique_ptr<AnswerWriter> chat_writer(WriterOptions options) {
  const char* object = options.streamed ? "chat.completion.chunk" : "chat.completion";
  return std::make_unique<OpenAiWriter<ChatChoice>>(std::move(options), "chatcmpl", object);
}

std::unique_ptr<AnswerWriter> completion_writer(WriterOptions options) {
  return std::make_unique<OpenAiWriter<CompletionChoice>>(std::move(options), "cmpl", "text_completion");
}

}  // namespace assay
