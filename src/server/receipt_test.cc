#include <gtest/gtest.h>

#include "server/http_exchange.h"
#include "server/receipt_json.h"
#include "server/saved_answer.h"
#include "server/test_server.h"

namespace assay {
namespace {

// Of the test model. Never edit it: every release must read it, and find it true.
constexpr std::string_view kVersion1 = R"({
  "version": 1, "fingerprint": "fp_e1d5f05678f83181d7381ba0dbc22eff", "model_digest":
  "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "backend": "cpu", "arithmetic": 1, "quant": null, "kv_type": "f16",
  "prompt_tokens": [119, 120], "seed": "18446744073709551615", "sampling": {"temperature": 0.0, "top_p": 0.95,
  "min_p": 0.0, "repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0, "top_k": 0,
  "logit_bias": [[63, -1.5], [7, 0.1]]}, "max_tokens": 8, "stop": ["never"], "ignore_eos": false, "starts_text":
  false, "thinking_budget": 5, "constraint": null, "top_logprobs": 1, "choice": 0, "tokens": [121, 122, 257],
  "logprobs": [-0.018193813, -0.018193813, -0.018193813], "forced": [], "finish_reason": "stop", "chain":
  ["d89806a6098cf396", "5fddcded6be8b38b", "eefe60d01f97176f"], "other_choices": [{"choice": 1, "tokens": [121, 122,
  257], "logprobs": [-0.018193813, -0.018193813, -0.018193813], "forced": [], "finish_reason": "stop", "chain":
  ["8dc738a7fd8031d6", "aa9fc3db9afd3931", "2be99ff5b555cbf5"]}], "checksum": "c52c9772b59152f80829854bffa8277c"})";

// The check that fails first, with its token if it has one; or else the verdict.
std::string outcome_of(std::string_view text) {
  const SavedAnswer saved(text);
  AlphabetBackend backend(std::make_shared<TestControls>());
  const ServedModel model = test_model();
  Verification result = verify_receipt(
      saved.receipt(), {backend, model.engine->options(), model.tokenizer, saved.receipt().provenance.fingerprint});
  for (const Discrepancy& each : saved.compare(result, model.tokenizer)) result.discrepancies.push_back(each);
  if (result.discrepancies.empty()) return result.verdict();
  const Discrepancy& first = result.discrepancies.front();
  return first.token ? fmt::format("{} {}", first.check, *first.token) : first.check;
}

std::string edited(std::string_view text, const char* pointer, const Parsed& value) {
  Parsed json = Parsed::parse(text);
  json[Parsed::json_pointer(pointer)] = value;
  return json.dump();
}

std::string refusal_of(std::string_view text) {
  try {
    const SavedAnswer saved(text);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(ReceiptFormat, ReadsVersion1) {
  const Receipt receipt = SavedAnswer(kVersion1).receipt();
  EXPECT_EQ(receipt.request.sampling.seed, UINT64_MAX);
  EXPECT_EQ(receipt.request.sampling.logit_bias, (std::vector<std::pair<Token, float>>{{63, -1.5}, {7, 0.1F}}));
  EXPECT_EQ(receipt.answers.at(1).tokens, (std::vector<Token>{'y', 'z', kTestEndToken}));
  EXPECT_EQ(outcome_of(kVersion1), "exact");
  EXPECT_EQ(Parsed::parse(receipt_json(receipt)), Parsed::parse(kVersion1));
}

TEST(ReceiptFormat, ReadsASeedInAnyExactSpelling) {
  for (const Parsed& seed : {Parsed(UINT64_MAX), Parsed(-1), Parsed("-1")}) {
    EXPECT_EQ(outcome_of(edited(kVersion1, "/seed", seed)), "exact") << seed;
  }
  for (const Parsed& seed : {Parsed(0x1p64), Parsed("18446744073709551616"), Parsed(""), Parsed("7 ")}) {
    EXPECT_NE(refusal_of(edited(kVersion1, "/seed", seed)).find("`seed`"), std::string::npos) << seed;
  }
}

TEST(ReceiptFormat, NoticesAChangeToAnyValue) {
  const Parsed values = Parsed::parse(kVersion1).flatten();
  for (const auto& [pointer, value] : values.items()) {
    Parsed other = 1;
    if (value.is_boolean()) other = !value.get<bool>();
    if (value.is_number()) other = value.get<double>() + (value.is_number_float() ? 0.01 : 1);
    if (value.is_string()) {
      std::string text = value;
      text.back() = text.back() == '0' ? '1' : '0';
      other = text;
    }
    const std::string changed = edited(kVersion1, pointer.c_str(), other);
    EXPECT_TRUE(refusal_of(changed) != "accepted" || outcome_of(changed) != "exact") << pointer;
  }
}

TEST(ReceiptFormat, NamesAFieldOfTheWrongType) {
  const Parsed receipt = Parsed::parse(kVersion1);
  for (const auto& [key, value] : receipt.items()) {
    const std::string message =
        refusal_of(edited(kVersion1, ("/" + key).c_str(), value.is_boolean() ? Parsed(1) : Parsed(true)));
    EXPECT_NE(message.find(key), std::string::npos) << message;
  }
}

TEST(ReceiptFormat, RefusesWhatIsCutOffOrNewer) {
  for (std::size_t length = 0; length < kVersion1.size(); length += 7) {
    EXPECT_TRUE(refusal_of(kVersion1.substr(0, length)).starts_with("The receipt is ")) << length;
  }
  EXPECT_EQ(refusal_of(R"({"version": 2})"),
            "The receipt has version 2, which this release of Assay does not know; upgrade Assay.");
  EXPECT_EQ(refusal_of(edited(kVersion1, "/tokens/3", 1)),
            "The receipt is malformed (`logprobs` has 3 entries for 4 tokens); give it as the server wrote it.");
  EXPECT_NE(refusal_of(std::string(100'000, '[')).find("nested"), std::string::npos);
}

class ServedReceipts : public ServerFixture {
 protected:
  ServedReceipts() { serve(); }

  std::string chat(std::string_view more = "") {
    return post("/v1/chat/completions",
                fmt::format(R"({{"messages": [{{"role": "user", "content": "hi"}}], "receipt": true{}}})", more))
        .body;
  }
  std::string complete(std::string_view more = "") {
    return post("/v1/completions", fmt::format(R"({{"prompt": "~", "receipt": true{}}})", more)).body;
  }
};

TEST_F(ServedReceipts, ComeOnlyWhenAskedAndAddNoLogprobs) {
  EXPECT_FALSE(ask("/v1/completions", R"({"prompt": "x"})").contains("receipt"));
  EXPECT_EQ(post("/v1/completions", R"({"prompt": "x", "receipt": "yes"})").status, 400);
  const Parsed answer = Parsed::parse(chat());
  EXPECT_EQ(answer["choices"][0]["logprobs"], nullptr);
  EXPECT_EQ(answer["receipt"]["tokens"], Parsed({'x', 'y', 'z', kTestEndToken}));
  EXPECT_EQ(answer["receipt"]["max_tokens"], kTestContext - 10);
  EXPECT_NEAR(answer["receipt"]["logprobs"][0], 10 - std::log(std::exp(10) + std::exp(5) + 256), 1e-6);
}

TEST_F(ServedReceipts, ComeWithAStreamsLastChunk) {
  for (const char* usage : {"false", "true"}) {
    const std::string more =
        fmt::format(R"(, "n": 3, "stream": true, "stream_options": {{"include_usage": {}}})", usage);
    const std::vector<Parsed> events = stream_events(chat(more));
    for (const Parsed& event : events) {
      EXPECT_EQ(event.at("system_fingerprint"), test_fingerprint().text());
      EXPECT_EQ(event.contains("receipt"), &event == &events.back());
    }
    EXPECT_EQ(events.back()["receipt"]["other_choices"].size(), 2);
    EXPECT_EQ(outcome_of(events.back().dump()), "exact");
    EXPECT_FALSE(SavedAnswer(events.back().dump()).shows_text());
  }
}

TEST_F(ServedReceipts, VerifyInEveryShape) {
  for (const std::string more :
       {"", R"(, "stream": true)", R"(, "n": 2, "stream": true, "stop": "yz")", R"(, "max_tokens": 1)",
        R"(, "temperature": 3.4028234e38, "max_tokens": 9, "presence_penalty": -0.0)"}) {
    for (const std::string& body : {chat(more), chat(more + R"(, "logprobs": true, "top_logprobs": 3)"), complete(more),
                                    complete(more + R"(, "logprobs": 2)")}) {
      EXPECT_EQ(outcome_of(body), "exact") << body;
      EXPECT_TRUE(SavedAnswer(body).shows_text());
    }
  }
}

TEST_F(ServedReceipts, HoldTheResponseToTheTokens) {
  const std::string body = chat(R"(, "n": 2, "logprobs": true, "top_logprobs": 2)");
  EXPECT_EQ(outcome_of(edited(body, "/choices/1/message/content", "xYz")), "text 1");
  EXPECT_EQ(outcome_of(edited(body, "/choices/1/message/content", "xyz!")), "text 3");
  EXPECT_EQ(outcome_of(edited(body, "/choices/0/logprobs/content/2/logprob", -0.1)), "response 2");
  EXPECT_EQ(outcome_of(edited(body, "/choices/0/logprobs/content/1/top_logprobs/1/token", "!")), "response 1");
  EXPECT_EQ(outcome_of(edited(body, "/choices/0/finish_reason", "length")), "response 3");
  EXPECT_EQ(outcome_of(edited(body, "/choices/2", {{"index", 2}, {"message", {{"content", "more"}}}})), "response");
  EXPECT_EQ(outcome_of(edited(body, "/usage/completion_tokens", 9)), "response");
  EXPECT_EQ(outcome_of(edited(body, "/system_fingerprint", "fp_0")), "fingerprint");
  EXPECT_EQ(outcome_of(edited(complete(R"(, "logprobs": 0)"), "/choices/0/logprobs/token_logprobs/1", 0)),
            "response 1");
}

TEST_F(ServedReceipts, NeedTheWholeOfOneStream) {
  const std::string stream = chat(R"(, "stream": true)");
  EXPECT_EQ(outcome_of(stream.substr(stream.find("\n\n"))), "text 0");
  EXPECT_TRUE(refusal_of(stream.substr(0, stream.find("\n\n"))).starts_with("The response holds no receipt"));
  EXPECT_TRUE(refusal_of(stream.substr(0, stream.find("\n\n") + 30)).starts_with("Line 3 of the stream is not valid"));
  EXPECT_TRUE(refusal_of(stream + stream).starts_with("The stream holds several receipts"));
}

TEST(HttpExchange, EndsAStreamWithBytesPastItsLimit) {
  HttpExchange exchange(4, [] {}, [] {});
  exchange.begin({});
  exchange.end("a long receipt");
  EXPECT_FALSE(exchange.closed());
  EXPECT_EQ(exchange.take_unsent(), "a long receipt");
}

}  // namespace
}  // namespace assay
