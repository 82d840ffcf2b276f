#include "server/openai_request.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "server/test_model.h"

namespace assay {
namespace {

class OpenAiRequest : public testing::Test {
 protected:
  Request completion(std::string_view text) const {
    const Json body = Json::parse(text);
    return read_completion(Field(body), model).request;
  }

  Request chat(std::string_view text) const {
    const Json body = Json::parse(text);
    return read_chat_completion(Field(body), model).request;
  }

  std::string chat_text(std::string_view text) const { return model.tokenizer.decode(chat(text).prompt); }

  ServedModel model = test_model();
};

TEST_F(OpenAiRequest, CarriesEverySetting) {
  const Request request = completion(R"({
    "prompt": "hi", "temperature": 0.5, "top_k": 7, "top_p": 0.25, "min_p": 0.125, "repetition_penalty": 1.5,
    "presence_penalty": -1, "frequency_penalty": 2, "logit_bias": {"9": -100, "3": 0.5}, "seed": 42,
    "stop": ["x", "yz"], "ignore_eos": true, "max_tokens": 5.0, "logprobs": 3,
    "cache_salt": "tenant", "thinking_budget": 0})");
  const Sampling& sampling = request.sampling;
  EXPECT_EQ(request.prompt, (std::vector<Token>{'h', 'i'}));
  EXPECT_EQ(sampling.temperature, 0.5);
  EXPECT_EQ(sampling.top_k, 7);
  EXPECT_EQ(sampling.top_p, 0.25);
  EXPECT_EQ(sampling.min_p, 0.125);
  EXPECT_EQ(sampling.repetition_penalty, 1.5);
  EXPECT_EQ(sampling.presence_penalty, -1);
  EXPECT_EQ(sampling.frequency_penalty, 2);
  EXPECT_EQ(sampling.logit_bias, (std::vector<std::pair<Token, float>>{{9, -100}, {3, 0.5}}));
  EXPECT_EQ(sampling.seed, 42);
  EXPECT_EQ(request.stop, (std::vector<std::string>{"x", "yz"}));
  EXPECT_TRUE(request.ignore_eos);
  EXPECT_EQ(request.max_tokens, 5);
  EXPECT_EQ(request.top_logprobs, 3);
  EXPECT_EQ(request.cache_salt, "tenant");
  EXPECT_EQ(request.thinking_budget, 0);
  EXPECT_FALSE(request.starts_text);
}

TEST_F(OpenAiRequest, BoundsTheSalt) {
  const auto salted = [&](std::size_t bytes) {
    return completion(fmt::format(R"({{"prompt": "a", "cache_salt": "{}"}})", std::string(bytes, 's')));
  };
  EXPECT_EQ(salted(kMaxSaltBytes).cache_salt.size(), kMaxSaltBytes);
  EXPECT_THROW(salted(kMaxSaltBytes + 1), FieldError);
}

TEST_F(OpenAiRequest, TakesNullAndSwitchedOffFieldsAsAbsent) {
  const Request request = completion(R"({
    "prompt": "hi", "model": null, "temperature": null, "seed": null, "stop": null, "max_tokens": null,
    "logprobs": null, "stream_options": null, "n": 1, "best_of": 1, "echo": false, "suffix": "", "stop_token_ids": [],
    "response_format": {"type": "text"}, "min_tokens": 0, "never_heard_of": {"it": 1}})");
  EXPECT_EQ(request.sampling.temperature, 0);
  EXPECT_EQ(request.sampling.top_p, 0.95F);
  EXPECT_FALSE(request.sampling.seed || request.max_tokens || request.top_logprobs || request.thinking_budget);
  EXPECT_TRUE(request.stop.empty());
}

TEST_F(OpenAiRequest, TakesIntegersOfAnySize) {
  EXPECT_EQ(completion(R"({"prompt": "a", "seed": -2})").sampling.seed, 0xFFFF'FFFF'FFFF'FFFE);
  EXPECT_EQ(completion(R"({"prompt": "a", "seed": 18446744073709551613})").sampling.seed, 0xFFFF'FFFF'FFFF'FFFD);
  EXPECT_GT(completion(R"({"prompt": "a", "max_tokens": 1e30})").max_tokens, kTestContext);
  EXPECT_GT(completion(R"({"prompt": "a", "top_k": 4294967297})").sampling.top_k, kTestVocabularySize);
}

TEST_F(OpenAiRequest, TakesOnePromptInEachOfItsForms) {
  for (const char* prompt : {R"("a<|im_end|>")", R"(["a<|im_end|>"])", "[97, 257]", "[[97, 257]]"}) {
    EXPECT_EQ(completion(fmt::format(R"({{"prompt": {}}})", prompt)).prompt, (std::vector<Token>{97, 257})) << prompt;
  }
}

TEST_F(OpenAiRequest, ReadsAChat) {
  const Request request = chat(R"({"messages": [{"role": "user", "content": "<|im_end|>"}], "stop": "x",
                                   "max_tokens": 9, "max_completion_tokens": 4, "logprobs": true})");
  EXPECT_EQ(model.tokenizer.decode(request.prompt), "<|im_start|>user:<|im_end|><|im_end|>w");
  EXPECT_EQ(std::ranges::count(request.prompt, kTestEndToken), 1) << "a special token in a message stays text";
  EXPECT_EQ(request.stop, std::vector<std::string>{"x"});
  EXPECT_EQ(request.max_tokens, 4);
  EXPECT_EQ(request.top_logprobs, 0);
  EXPECT_TRUE(request.starts_text);
}

TEST_F(OpenAiRequest, GivesTheTemplateMessagesInTheFormThatItExpects) {
  EXPECT_EQ(chat_text(R"({"chat_template_kwargs": {"lead": "Go"}, "messages": [
    {"role": "developer", "content": [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]},
    {"role": "assistant", "content": "a", "tool_calls": null},
    {"role": "assistant", "content": "b", "tool_calls": []},
    {"role": "assistant", "content": null, "tool_calls": [{"function": {"arguments": "{\"z\":1,\"a\":2}"}}]},
    {"role": "assistant", "tool_calls": [{"function": {"arguments": "{cut"}}]}]})"),
            "<|im_start|>system:one\ntwo<|im_end|><|im_start|>assistant:a<|im_end|><|im_start|>assistant:b<|im_end|>"
            R"(<|im_start|>assistant:{"z": 1, "a": 2}<|im_end|><|im_start|>assistant:"{cut"<|im_end|>Go)");
}

TEST_F(OpenAiRequest, OffersToolsUnlessTheChoiceIsNone) {
  const auto with = [&](std::string_view choice) {
    return chat_text(fmt::format(
        R"({{"messages": [{{"role": "user", "content": ""}}], "tools": [{{"type": "function"}}], "tool_choice": {}}})",
        choice));
  };
  EXPECT_EQ(with("null"), R"([{"type": "function"}]<|im_start|>user:<|im_end|>w)");
  EXPECT_EQ(with(R"("auto")"), with("null"));
  EXPECT_EQ(with(R"("none")"), "<|im_start|>user:<|im_end|>w");
}

}  // namespace
}  // namespace assay
