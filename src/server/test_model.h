// For tests: the real engine over a back end whose answers can be read off the prompt's last byte.
//
//   a to y  the next letter        z  the end token        ~  "é", as two tokens, and the end token
//   0       0, for ever            #  logits that overflow  !  a broken invariant
//
// Anything else is followed by "a". The likeliest token has a logit of 10, "?" one of 5, and all others 0.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/error.h"
#include "server/served_model.h"
#include "text/test_tokenizer.h"

namespace assay {

struct TestControls {
  std::atomic<bool> held = false;  // No step ends while this is set.
  std::atomic<int> steps = 0;      // That have begun.
};

class AlphabetBackend final : public Backend {
 public:
  explicit AlphabetBackend(std::shared_ptr<TestControls> controls) : controls_(std::move(controls)) {}

  std::string description() const override { return "alphabet"; }

  // A step takes a while, so that an answer or a prompt that fills the context outlasts any test.
  void submit(const Batch& batch) override {
    batch_ = &batch;
    ++controls_->steps;
    const auto began = std::chrono::steady_clock::now();
    do std::this_thread::sleep_for(std::chrono::milliseconds(1));
    while (controls_->held);
    asleep_.seconds += Seconds(std::chrono::steady_clock::now() - began).count();
  }

  std::span<float> logits(std::size_t first, std::size_t count) override {
    logits_.assign(count * kTestVocabularySize, 0);
    for (std::size_t i = 0; i < count; ++i) {
      const Token last = batch_->tokens[batch_->output_rows[first + i]];
      ensure(last != '!', "the script goes on");
      logits_[i * kTestVocabularySize + '?'] = 5;
      logits_[i * kTestVocabularySize + next(last)] = last == '#' ? NAN : 10;
    }
    return logits_;
  }

  std::span<const OpSeconds> op_seconds() const override { return {&asleep_, 1}; }

 private:
  static Token next(Token last) {
    if (last >= 'a' && last < 'z') return last + 1;
    if (last == 'z' || last == 0xA9) return kTestEndToken;
    if (last == '~') return 0xC3;
    if (last == 0xC3) return 0xA9;
    return last == '0' ? '0' : 'a';
  }

  std::shared_ptr<TestControls> controls_;
  const Batch* batch_ = nullptr;
  std::vector<float> logits_;
  OpSeconds asleep_{"sleep", 0};
};

inline constexpr std::size_t kTestContext = 200'000;

inline Fingerprint test_fingerprint() { return {.model = std::string(32, 'a'), .backend = "cpu"}; }

// Of `options`, only the scheduling policy, the listener and the context, if set, are used. The pool holds two
// contexts. Greedy by default. The template ends with the variable `lead`, "w" by default, so that a chat answers
// "xyz".
inline ServedModel test_model(std::shared_ptr<TestControls> controls = std::make_shared<TestControls>(),
                              EngineOptions options = {.lanes = 8}) {
  const TemplateSource source{
      .text =
          "{% if tools %}{{ tools | tojson }}{% endif %}"
          "{% for message in messages %}"
          "{% if message.content == 'refuse' %}{{ raise_exception('Not that.') }}{% endif %}"
          "<|im_start|>{{ message.role }}:{{ message.content }}"
          "{% if 'tool_calls' in message %}{{ message.tool_calls[0].function.arguments | tojson }}{% endif %}"
          "<|im_end|>{% endfor %}"
          "{% if add_generation_prompt %}{{ lead }}{% endif %}",
      .origin = "the test",
      .variables = std::make_shared<const Json>(Json::object())};
  const auto defaults = std::make_shared<const Json>(Json::parse(R"({"lead": "w"})"));
  const Tokenizer tokenizer = test_tokenizer();
  if (options.context == 0) options.context = kTestContext;
  options.capacity = {.pages = 2 * pages_for(options.context), .rows = std::max<std::size_t>(8, options.lanes)};
  options.vocabulary = kTestVocabularySize;
  options.end_tokens = {kTestEndToken};
  return {
      .name = "org/alphabet",
      .tokenizer = tokenizer,
      .chat_template = ChatTemplate(source, *defaults),
      .template_defaults = defaults,
      .sampling_defaults = {.temperature = 0, .top_p = 0.95F},
      .engine = std::make_shared<Engine>(std::make_unique<AlphabetBackend>(std::move(controls)), tokenizer, options),
      .fingerprint = test_fingerprint()};
}

}  // namespace assay
