#include "engine/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/test_program.h"
#include "engine/logits.h"
#include "program/gumbel.h"

namespace assay {
namespace {

Sampler::Choice choose(Sampler& sampler, std::vector<float> logits) {
  std::vector<float> scratch(logits.size());
  return sampler.choose(logits, scratch);
}

// The textbook way, with a sort and libm: each token's chance after temperature, top-k, top-p and min-p.
std::vector<double> chances(const std::vector<float>& logits, const Sampling& settings) {
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) { return logits[a] > logits[b]; });
  if (settings.top_k > 0) order.resize(std::min<std::size_t>(order.size(), settings.top_k));
  const auto weight = [&](std::size_t i) {
    return std::exp(double{logits[i] - logits[order[0]]} / settings.temperature);
  };
  double total = 0, held = 0;
  for (const std::size_t i : order) total += weight(i);
  std::vector<double> result(logits.size());
  for (const std::size_t i : order) {
    if (held > 0 && (held >= settings.top_p * total || weight(i) < settings.min_p)) break;
    held += result[i] = weight(i);
  }
  for (double& chance : result) chance /= held;
  return result;
}

TEST(Sampler, DrawsEachTokenAsOftenAsItsChance) {
  const std::vector<float> logits{1, 3, -1, 2.5, 2.5, 0, -30, 2};
  for (Sampling settings : {Sampling{}, Sampling{.temperature = 3}, Sampling{.temperature = 0.5, .top_k = 2},
                            Sampling{.top_p = 0.85F}, Sampling{.min_p = 0.1F}, Sampling{.top_p = 0}}) {
    settings.seed = 9;
    Sampler sampler({.sampling = settings});
    constexpr double kDraws = 20000;
    std::vector<double> counts(logits.size());
    for (int i = 0; i < kDraws; ++i) ++counts[choose(sampler, logits).token];
    const std::vector<double> expected = chances(logits, settings);
    for (std::size_t i = 0; i < logits.size(); ++i) {
      EXPECT_NEAR(counts[i] / kDraws, expected[i], 4 * std::sqrt(expected[i] * (1 - expected[i]) / kDraws)) << i;
    }
  }
}

TEST(Sampler, ItsShortcutsNeverChangeTheWinner) {
  std::mt19937 random(3);
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    std::vector<float> logits = testing::random_floats(random, 1 + random() % 900, 3);
    if (seed % 4 == 0) std::ranges::transform(logits, logits.begin(), [](float x) { return std::round(x); });  // Ties.
    const Sampling settings{.temperature = 0.2F + static_cast<float>(random() % 9) / 3,
                            .top_k = static_cast<int>(random() % 3 * 25),
                            .top_p = random() % 2 == 0 ? 1 : 0.9137F,
                            .min_p = random() % 2 == 0 ? 0 : 0.03F,
                            .seed = seed};
    const std::vector<double> chance = chances(logits, settings);
    std::vector<double> scores(logits.size());
    for (std::size_t i = 0; i < logits.size(); ++i) {
      scores[i] = std::log(chance[i]) + GumbelNoise(draw_key(seed, 2, 3), static_cast<Token>(i)).value();
    }
    Sampler sampler({.prompt = {0, 0, 0}, .sampling = settings, .choice = 2});
    EXPECT_EQ(choose(sampler, logits).token, std::ranges::max_element(scores) - scores.begin()) << "seed " << seed;
  }
}

std::vector<Token> greedy_run(Sampling settings, const std::vector<float>& logits) {
  settings.temperature = 0;
  Sampler sampler({.prompt = {0}, .sampling = settings});
  std::vector<Token> tokens(5);
  for (Token& token : tokens) token = choose(sampler, logits).token;
  return tokens;
}

TEST(Sampler, AppliesBiasAndTheThreePenalties) {
  using Tokens = std::vector<Token>;
  EXPECT_EQ(greedy_run({}, {1, 4, 4}), (Tokens{1, 1, 1, 1, 1}));
  EXPECT_EQ(greedy_run({.logit_bias = {{0, -100}, {2, 1.5}}}, {500, 2, 1}), (Tokens{2, 2, 2, 2, 2}));
  EXPECT_EQ(greedy_run({.repetition_penalty = 2}, {4, 3, 2.5}), (Tokens{1, 2, 0, 0, 0}));
  EXPECT_EQ(greedy_run({.repetition_penalty = 2}, {-2, -3, -5}), (Tokens{1, 0, 0, 0, 0}));
  EXPECT_EQ(greedy_run({.presence_penalty = 2}, {4, 3, 1}), (Tokens{0, 1, 0, 0, 0}));
  EXPECT_EQ(greedy_run({.frequency_penalty = 1}, {4, 2.5, 0}), (Tokens{0, 0, 1, 0, 1}));
}

TEST(Sampler, LogprobsAreTheRawModelsWhateverTheSettings) {
  std::mt19937 random(4);
  const std::vector<float> logits = testing::random_floats(random, 5001, 4);
  const std::vector<double> chance = chances(logits, {});
  Sampler sampler(
      {.sampling = {.logit_bias = {{17, 100}}, .temperature = 0.3F, .top_k = 2, .seed = 1}, .top_logprobs = 5});
  const Sampler::Choice choice = choose(sampler, logits);
  EXPECT_EQ(choice.token, 17);
  EXPECT_NEAR(*choice.logprob, std::log(chance[17]), 1e-5);
  std::vector<double> sorted = chance;
  std::ranges::sort(sorted, std::greater{});
  ASSERT_EQ(choice.top.size(), 5U);
  for (std::size_t i = 0; i < 5; ++i) {
    EXPECT_EQ(chance[choice.top[i].token], sorted[i]);
    EXPECT_NEAR(choice.top[i].value, std::log(sorted[i]), 1e-5);
  }
}

TEST(Sampler, SurvivesTheEndsOfEachRange) {
  for (const float temperature : {1e-45F, 1e-20F, 3e38F}) {
    for (const float penalty : {1e-45F, 3e38F}) {
      Sampler sampler({.prompt = {1, 2},
                       .sampling = {.logit_bias = {{0, -100}},
                                    .repetition_penalty = penalty,
                                    .temperature = temperature,
                                    .top_p = 0.5,
                                    .min_p = 1,
                                    .seed = 1}});
      EXPECT_EQ(choose(sampler, {9, 5, -5}).token, 1) << temperature << ' ' << penalty;
    }
  }
}

TEST(Logits, FindsAnyValueThatIsNotFinite) {
  std::vector<float> logits(100, -3e38F);
  EXPECT_TRUE(all_finite(logits));
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    logits.back() = bad;
    EXPECT_FALSE(all_finite(logits));
  }
}

}  // namespace
}  // namespace assay
