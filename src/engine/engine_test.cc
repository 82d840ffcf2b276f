#include "engine/engine.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <mutex>

#include "backend/backends.h"
#include "backend/test_program.h"
#include "base/error.h"
#include "engine/test_engine.h"
#include "text/test_tokenizer.h"

namespace assay {
namespace {

using testing::Answer;
using testing::Drawing;
using testing::Pending;
using testing::run;
using testing::start;

// Lets a test spoil a real back end's work.
class Spoiled final : public Backend {
 public:
  Spoiled(std::unique_ptr<Backend> inner, std::function<void(const Batch&, std::span<float>)> spoil)
      : inner_(std::move(inner)), spoil_(std::move(spoil)) {}
  std::string description() const override { return inner_->description(); }
  void submit(const Batch& batch) override { inner_->submit(*(batch_ = &batch)); }
  std::span<float> logits(std::size_t first, std::size_t count) override {
    const std::span<float> result = inner_->logits(first, count);
    spoil_(*batch_, result);
    return result;
  }

 private:
  std::unique_ptr<Backend> inner_;
  std::function<void(const Batch&, std::span<float>)> spoil_;
  const Batch* batch_ = nullptr;
};

class EngineTest : public ::testing::Test {
 protected:
  std::unique_ptr<Engine> make(Capacity capacity = {DataType::f16, 64, 32, 3}, std::size_t threads = 1,
                               const std::function<void(const Batch&, std::span<float>)>& spoil = {}) {
    std::unique_ptr<Backend> backend = make_cpu_backend(model.program, capacity, {threads});
    if (spoil) backend = std::make_unique<Spoiled>(std::move(backend), spoil);
    return std::make_unique<Engine>(std::move(backend), test_tokenizer(), EngineOptions{capacity, 259, 100, 4, {257}});
  }

  static Request forced(Token token) {
    return {.prompt = {1}, .sampling = {.logit_bias = {{token, 100}}}, .max_tokens = 4};
  }

  const testing::TestProgram model{{}};
};

TEST_F(EngineTest, ARequestGetsItsLoneAnswerInACrowdThatOverflowsThePool) {
  std::mt19937 random(2);
  std::vector<Request> requests;
  for (const auto& prompt : testing::random_sequences(random, {1, 15, 16, 17, 40, 3, 60, 9, 31, 2}, 256)) {
    requests.push_back(
        {.prompt = prompt, .sampling = {.top_p = 0.95F, .seed = random()}, .ignore_eos = true, .top_logprobs = 0});
  }
  const auto lone = make(), crowded = make({DataType::f16, 9, 7, 2}, 2);
  std::vector<Pending> pending;
  pending.reserve(requests.size());
  for (const Request& request : requests) pending.push_back(start(*crowded, request));
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const Answer expected = run(*lone, requests[i]);
    EXPECT_EQ(expected.tokens.size(), 100 - requests[i].prompt.size()) << "it takes the room that is left";
    EXPECT_EQ(expected.finish, Finish::length);
    EXPECT_EQ(pending[i].answer.get(), expected);
  }
}

TEST_F(EngineTest, EndsOnAnEndTokenAStopStringOrTheLimit) {
  const auto engine = make();
  EXPECT_EQ(run(*engine, forced('a')), (Answer{{'a', 'a', 'a', 'a'}, {}, "aaaa", Finish::length}));
  EXPECT_EQ(run(*engine, forced(257)), (Answer{{257}, {}, "", Finish::stop}));
  Request request = forced(257);
  request.ignore_eos = true;
  EXPECT_EQ(run(*engine, request), (Answer{{257, 257, 257, 257}, {}, "", Finish::length}));
  request = forced('a');
  request.stop = {"aaa"};
  EXPECT_EQ(run(*engine, request), (Answer{{'a', 'a', 'a'}, {}, "", Finish::stop, "", "aaa"}));
  request.stop = {"aaaab"};
  EXPECT_EQ(run(*engine, request).text, "aaaa") << "what was held back is given at the end";
}

TEST_F(EngineTest, KeepsTheSpecialTokensThatARequestNames) {
  const auto engine = make();
  Request request = forced(kTestStartToken);
  request.max_tokens = 2;
  EXPECT_EQ(run(*engine, request).text, "");
  request.kept_tokens = {kTestEndToken, kTestStartToken};
  EXPECT_EQ(run(*engine, request).text, "<|im_start|><|im_start|>");
  request.sampling = forced(kTestEndToken).sampling;
  EXPECT_EQ(run(*engine, request).text, "") << "the token that ends an answer is no part of it";
}

TEST_F(EngineTest, RequestsWithTheSameStopStringsShareAMatcher) {
  std::vector<Request> requests(4, forced('a'));
  requests[0].stop = requests[1].stop = {"b", "aa"};
  requests[2].stop = {"aaa"};
  requests[3].stop = {""};
  build_stop_matchers(requests);
  ASSERT_TRUE(requests[0].stop_matcher);
  EXPECT_EQ(requests[0].stop_matcher, requests[1].stop_matcher);
  const auto engine = make();
  for (const std::size_t i : {0, 1, 2}) EXPECT_EQ(run(*engine, requests[i]).stop_string, requests[i].stop.back());
  EXPECT_THROW(run(*engine, requests[3]), FieldError);
}

TEST_F(EngineTest, TellsOfAdmissionOnceAndBeforeAllElse) {
  const Capacity capacity{DataType::f16, 7, 32, 3};
  std::vector<std::string> seen(5);
  std::vector<std::promise<std::size_t>> pauses(seen.size());
  std::promise<void> arrived;
  EngineOptions options{capacity, 259, 100, 4};
  options.listener = [gate = arrived.get_future().share()](const EngineEvent& event) {
    if (std::holds_alternative<StepBegan>(event)) gate.wait();
  };
  Engine engine(make_cpu_backend(model.program, capacity, {}), test_tokenizer(), options);
  for (std::size_t i = 0; i < seen.size(); ++i) {
    const Request request{.prompt = {static_cast<Token>(i)}, .max_tokens = 50, .tell_admission = i > 0};
    engine.submit(request, [&, i](const Event& event) {
      seen[i] += event.admitted && !event.token ? 'A' : 't';
      if (event.finish) pauses[i].set_value(event.times_paused);
    });
  }
  arrived.set_value();
  std::size_t all_pauses = 0;
  for (std::size_t i = 0; i < seen.size(); ++i) {
    all_pauses += pauses[i].get_future().get();
    EXPECT_EQ(seen[i], (i > 0 ? "A" : "") + std::string(50, 't'));
  }
  EXPECT_GT(all_pauses, 0U);
}

TEST_F(EngineTest, ACancelledPrefillStaysCached) {
  const Capacity capacity{DataType::f16, 64, 32, 3};
  std::promise<void> began, cancelled;
  EngineOptions options{capacity, 259, 100, 4};
  std::size_t rows = 0;
  options.listener = [&, gate = cancelled.get_future().share()](const EngineEvent& event) {
    const auto* step = std::get_if<StepBegan>(&event);
    if (step == nullptr) return;
    if (rows == 0) began.set_value();
    gate.wait();
    rows += step->lanes.front().rows;
  };
  Engine engine(make_cpu_backend(model.program, capacity, {}), test_tokenizer(), options);
  const Request request{.prompt = std::vector<Token>(90, 5),
                        .sampling = {.seed = 1},
                        .max_tokens = 1,
                        .top_logprobs = 1,
                        .score_prompt = true};
  Pending first = start(engine, request);
  began.get_future().wait();
  engine.cancel(first.id);
  cancelled.set_value();
  EXPECT_EQ(first.answer.get().finish, Finish::cancelled);
  EXPECT_EQ(rows, 32U);
  EXPECT_EQ(run(engine, request), run(*make(), request));
  EXPECT_EQ(rows, 90U) << "no row is computed twice";
}

TEST_F(EngineTest, ABackEndThatDrawsChangesNoAnswerAndSparesThePlainRequestsTheirLogits) {
  const auto on_host = make();
  const Capacity capacity = on_host->options().capacity;
  std::atomic<std::size_t> fetched = 0;
  Engine drawing(std::make_unique<Drawing>(make_cpu_backend(model.program, capacity, {}), fetched), test_tokenizer(),
                 on_host->options());
  std::vector<Request> requests;
  for (Sampling sampling : {Sampling{},
                            {.temperature = 0, .top_k = 3},
                            {.temperature = 0.7F},
                            {.top_k = 3},
                            {.top_p = 0.5},
                            {.min_p = 0.2F},
                            {.frequency_penalty = 2},
                            {.logit_bias = {{5, 4}}}}) {
    sampling.seed = requests.size();
    requests.push_back({.prompt = {1, 2}, .sampling = sampling, .max_tokens = 10, .ignore_eos = true});
  }
  requests.push_back(requests.front());
  requests.back().top_logprobs = 0;
  std::vector<Pending> pending(requests.size());
  std::ranges::transform(requests, pending.begin(), [&](const Request& request) { return start(drawing, request); });
  for (std::size_t i = 0; i < requests.size(); ++i) EXPECT_EQ(pending[i].answer.get(), run(*on_host, requests[i])) << i;
  EXPECT_EQ(fetched, 10 * (requests.size() - 3));
}

TEST_F(EngineTest, AFullQueueRefusesAndALongWaitExpires) {
  std::promise<void> held, go;
  std::once_flag first_step;
  const auto hold = [&](auto&&...) {
    std::call_once(first_step, [&] {
      held.set_value();
      go.get_future().wait();
    });
  };
  const Capacity capacity{DataType::f16, 64, 32, 3};
  auto backend = std::make_unique<Spoiled>(make_cpu_backend(model.program, capacity, {}), hold);
  Engine engine(std::move(backend), test_tokenizer(),
                {.capacity = capacity,
                 .vocabulary = 259,
                 .context = 100,
                 .lanes = 1,
                 .max_queue = 1,
                 .queue_timeout = Seconds(0)});
  Pending running = start(engine, forced('a'));
  held.get_future().wait();  // A step that saw the next request would end it, and so make room.
  EXPECT_GT(engine.step_age(), Seconds(0));
  Pending waiting = start(engine, forced('b'));
  EXPECT_THROW(start(engine, forced('c')), QueueFull);
  go.set_value();
  EXPECT_EQ(running.answer.get().text, "aaaa");
  EXPECT_EQ(waiting.answer.get().finish, Finish::expired);
  EXPECT_EQ(run(engine, forced('d')).text, "dddd") << "a request that starts at once has not waited";
}

TEST_F(EngineTest, AThinkingBudgetForcesTheClosingTokensAndTheAnswerGoesOn) {
  const Capacity capacity{DataType::f16, 64, 32, 3};
  EngineOptions options{capacity, 259, 100, 4};
  options.thinking = {'<', '>', {'.', '>', ' '}};
  std::atomic<std::size_t> fetched = 0;
  Engine engine(std::make_unique<Drawing>(make_cpu_backend(model.program, capacity, {}), fetched), test_tokenizer(),
                options);
  const auto text = [&](std::vector<Token> prompt, Token liked, std::optional<std::size_t> budget) {
    return run(engine, {.prompt = std::move(prompt),
                        .sampling = {.logit_bias = {{liked, 100}}},
                        .max_tokens = 7,
                        .thinking_budget = budget})
        .text;
  };
  EXPECT_EQ(text({'q', '<', '\n'}, 'a', 2), "aa.> aa");
  EXPECT_EQ(text({'q', '<'}, 'a', 0), ".> aaaa");
  EXPECT_EQ(text({'q', '<'}, 'a', std::nullopt), "aaaaaaa");
  EXPECT_EQ(text({'<', '\n', '>'}, 'a', 0), "aaaaaaa") << "the template has closed the thoughts";
  EXPECT_EQ(text({'<', 'q', 'q', 'q'}, 'a', 0), "aaaaaaa") << "a tag within a message opens nothing";
  EXPECT_EQ(text({'q'}, '<', 1), "<<.> <.") << "the model opens them itself, and gets no second budget";
  EXPECT_EQ(text({'<'}, '>', 3), ">>>>>>>") << "it closes them in time";

  // A forced token is drawn over, and has the logprob that it would have had if chosen.
  Request request{.prompt = {'<'}, .sampling = {.seed = 1}, .max_tokens = 6, .thinking_budget = 0};
  const Answer drawn = run(engine, request);
  request.top_logprobs = 0;
  const Answer scored = run(engine, request);
  EXPECT_EQ(drawn.tokens, scored.tokens);
  EXPECT_EQ(scored.logprobs[0],
            run(engine, {.prompt = {'<'}, .sampling = {.logit_bias = {{'.', 100}}}, .max_tokens = 1, .top_logprobs = 0})
                .logprobs[0]);
}

TEST(ThinkingTokens, AreFoundWhereTheTagsAreTokens) {
  EXPECT_FALSE(ThinkingTokens::of(test_tokenizer()));
  std::string json = test_tokenizer_json();
  json.replace(json.find("<|im_start|>"), 12, "<think>");
  json.replace(json.find("<|im_end|>"), 10, "</think>");
  const auto tokens = ThinkingTokens::of(tokenizer_from_text(json));
  ASSERT_TRUE(tokens);
  EXPECT_EQ(tokens->open, 256);
  EXPECT_EQ(tokens->closing, (std::vector<Token>{'\n', 257, '\n', '\n'}));
  EXPECT_EQ(tokens->blanks, std::vector<Token>{'\n'});
}

TEST_F(EngineTest, UnseededRequestsDiffer) {
  const auto engine = make();
  const Request request{.prompt = {1}, .sampling = {.temperature = 5}, .max_tokens = 20, .ignore_eos = true};
  EXPECT_NE(run(*engine, request).tokens, run(*engine, request).tokens);
}

TEST_F(EngineTest, CancellingEndsThatRequestAndNoOther) {
  std::promise<void> cancelled;
  const auto engine =
      make({DataType::f16, 64, 32, 3}, 1, [gate = cancelled.get_future().share()](auto&&...) { gate.wait(); });
  std::vector<Pending> pending(6);
  for (Pending& each : pending) each = start(*engine, forced('a'));
  engine->cancel(pending[0].id);
  engine->cancel(pending[5].id);  // Past the four lanes, so it still waits.
  cancelled.set_value();
  for (std::size_t i = 0; i < pending.size(); ++i) {
    EXPECT_EQ(pending[i].answer.get().finish, i % 5 == 0 ? Finish::cancelled : Finish::length) << i;
  }
}

TEST_F(EngineTest, AnOverflowFailsOneRequestAndABugStopsTheEngine) {
  const auto engine = make({DataType::f16, 64, 32, 3}, 1, [](const Batch& batch, std::span<float> logits) {
    if (batch.tokens[0] == 2) logits[100] = NAN;
    ensure(batch.tokens[0] != 3, "planted");
  });
  EXPECT_NE(run(*engine, {.prompt = {2}}).error.find("overflowed"), std::string::npos);
  const Request scoring{.prompt = std::vector<Token>(40, 2), .score_prompt = true};
  EXPECT_NE(run(*engine, scoring).error.find("overflowed"), std::string::npos);
  EXPECT_EQ(run(*engine, forced('a')).text, "aaaa");
  EXPECT_FALSE(engine->failure());

  EXPECT_EQ(run(*engine, {.prompt = {3}}).finish, Finish::error);
  EXPECT_NE(engine->failure().value_or("").find("planted"), std::string::npos);
  EXPECT_EQ(run(*engine, forced('a')).error, engine->failure());
}

TEST_F(EngineTest, ACancellationDoesNotHideThatTheEngineHasStopped) {
  std::promise<void> in_step, go_on;
  const std::future<void> stepping = in_step.get_future(), allowed = go_on.get_future();
  const auto engine = make({DataType::f16, 64, 32, 3}, 1, [&](const Batch&, std::span<float>) {
    in_step.set_value();
    allowed.wait();
    ensure(false, "planted");
  });
  start(*engine, forced('a'));
  stepping.wait();
  Pending late = start(*engine, forced('b'));
  engine->cancel(late.id);
  go_on.set_value();
  EXPECT_NE(late.answer.get().error.find("planted"), std::string::npos);
}

TEST_F(EngineTest, RefusesBadRequestsByField) {
  const auto engine = make();
  const std::pair<const char*, Request> cases[] = {
      {"prompt", {}},
      {"prompt", {.prompt = {259}}},
      {"prompt", {.prompt = std::vector<Token>(100)}},
      {"max_tokens", {.prompt = {1}, .max_tokens = 0}},
      {"prompt", {.prompt = std::vector<Token>(101), .max_tokens = 0, .score_prompt = true}},
      {"receipt", {.prompt = {1}, .max_tokens = 0, .transcribe = true, .score_prompt = true}},
      {"model", {.prompt = {1}, .embed = true}},
      {"stop", {.prompt = {1}, .stop = {""}}},
      {"top_logprobs", {.prompt = {1}, .top_logprobs = 21}},
      {"logit_bias", {.prompt = {1}, .sampling = {.logit_bias = {{259, 1}}}}},
      {"temperature", {.prompt = {1}, .sampling = {.temperature = NAN}}},
      {"top_p", {.prompt = {1}, .sampling = {.top_p = 1.5}}},
  };
  for (const auto& [field, request] : cases) {
    try {
      run(*engine, request);
      ADD_FAILURE() << field << " was accepted";
    } catch (const FieldError& error) {
      EXPECT_EQ(error.field(), field);
    }
  }
}

}  // namespace
}  // namespace assay
