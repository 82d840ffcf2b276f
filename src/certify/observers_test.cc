#include "certify/observers.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

#include "backend/test_program.h"
#include "certify/comparison.h"
#include "certify/distance.h"

namespace assay {
namespace {

using Row = std::vector<float>;

Sighting at(std::size_t position, const Row& values, const Row& expected = {}) {
  return {0, {0, position}, values, position, expected};
}

const std::vector<TapPoint> kPoints{{{0, "output"}, 4, 0}, {{1, "output"}, 4, 1}};

Row times(Row row, float factor) {
  for (float& value : row) value *= factor;
  return row;
}

TEST(Distance, IsTheTextbookOneWithoutMassiveChannels) {
  const Distance found = distance(Row{3, 4}, Row{4, 3});
  EXPECT_DOUBLE_EQ(found.error, std::sqrt(2.0) / 5);
  EXPECT_DOUBLE_EQ(found.cosine, 24.0 / 25);
  EXPECT_DOUBLE_EQ(found.scale, 24.0 / 25);
}

TEST(Distance, SeesAFaultBesideAMassiveChannelAndWithinIt) {
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    Row expected = testing::random_floats(random, 512);
    const std::size_t massive = random() % expected.size();
    expected[massive] = 30'000;
    Row beside = times(expected, 1.05F), within = expected;
    beside[massive] = expected[massive];
    within[massive] = 0;
    EXPECT_NEAR(distance(beside, expected).scale, 1.05, 0.004);
    EXPECT_GT(distance(within, expected).error, 0.1);
  }
}

TEST(Distance, IsInfiniteForNaNOnEitherSideAndForSomethingInPlaceOfNothing) {
  EXPECT_EQ(distance(Row{1, NAN}, Row{1, 2}).error, INFINITY);
  EXPECT_EQ(distance(Row{1, 2}, Row{1, NAN}).error, INFINITY);
  EXPECT_EQ(distance(Row{1, 2}, Row{1, INFINITY}).error, INFINITY);
  EXPECT_EQ(distance(Row{1, 2}, Row{0, 0}).error, INFINITY);
  EXPECT_EQ(distance(Row{0, 0}, Row{0, 0}).error, 0);
}

TEST(Distance, OfLogitsIgnoresAnOffset) {
  EXPECT_EQ(logit_distance(Row{101, 102, 106}, Row{1, 2, 6}).error, 0);
  EXPECT_NEAR(kl_divergence(Row{101, 102, 106}, Row{1, 2, 6}), 0, 1e-12);
  // From (1/4, 3/4) to (1/2, 1/2).
  EXPECT_NEAR(kl_divergence(Row{0, 0}, Row{0, std::log(3.0F)}), 0.25 * std::log(0.5) + 0.75 * std::log(1.5), 1e-7);
}

TEST(Statistics, GiveTheRmsTheExtremesAndAChecksumOfTheOrder) {
  const auto of = [](const std::vector<Row>& rows) {
    Statistics statistics(1);
    for (const Row& row : rows) statistics.see(at(0, row));
    return statistics.of(0);
  };
  const TapStatistics found = of({{1, -7}, {5, 5}});
  EXPECT_EQ(found.rms, 5);
  EXPECT_EQ(found.lowest, -7);
  EXPECT_EQ(found.highest, 5);
  EXPECT_EQ(found.checksum, of({{1, -7}, {5, 5}}).checksum);
  EXPECT_NE(found.checksum, of({{5, 5}, {1, -7}}).checksum);
  EXPECT_NE(found.checksum, of({{-7, 1}, {5, 5}}).checksum);
}

TEST(Stability, NamesTheFirstBadRow) {
  const auto verdict = [](const Row& values, const Row& expected) {
    Stability stability(1);
    stability.see(at(0, {1, -1e6}));
    stability.see(at(1, values, expected));
    stability.see(at(2, {INFINITY, 1}));
    return fmt::format("{}: {}", stability.of(0)->place.position, stability.of(0)->reason);
  };
  EXPECT_EQ(verdict({INFINITY, -NAN}, {}), "1: a value is NaN");
  EXPECT_EQ(verdict({1, -INFINITY}, {}), "1: a value is infinite");
  EXPECT_EQ(verdict({1, -3e12}, {}), "1: the values have blown up, to 3.0e+12");
  EXPECT_EQ(verdict({0, 0}, {0, 1}), "1: every value is zero");
  EXPECT_EQ(verdict({0, 0}, {0, 0}), "2: a value is infinite");
}

TEST(Comparison, HoldsOnePositionToALooserLimitThanMany) {
  constexpr Tolerance kLimits{.error = 0.1, .worst_error = 0.5, .scale = 0.01};
  const Row expected{1, 1, 1, 1};
  const auto first_bad = [&](const Row& odd, std::size_t from, std::size_t to) -> std::optional<std::size_t> {
    Comparison comparison(kPoints);
    for (std::size_t i = 0; i < 20; ++i) comparison.see(at(i, i >= from && i < to ? odd : expected, expected));
    EXPECT_EQ(comparison.figures(0).bit_equal, from == to);
    const std::optional<Finding> finding = comparison.judge(0, kLimits);
    return finding ? std::optional(finding->place.position) : std::nullopt;
  };
  const Row noisy{1.2, 0.8, 1.2, 0.8}, wild{2, 0, 2, 0};
  EXPECT_EQ(first_bad(noisy, 0, 0), std::nullopt);
  EXPECT_EQ(first_bad(noisy, 7, 9), std::nullopt);
  EXPECT_EQ(first_bad(noisy, 13, 20), 13);
  EXPECT_EQ(first_bad(wild, 7, 8), 7);
  EXPECT_EQ(first_bad(times(expected, 1.02F), 1, 20), 1);
}

TEST(Comparison, TakesTheErrorOfASmallRowRelativeToWhatItIsMadeOf) {
  const auto worst = [](float source_size, float size) {
    Comparison comparison(kPoints);
    const Row usual{1, 1, 1, 1}, source = times(usual, source_size), expected = times(usual, size);
    for (std::size_t i = 0; i < 5; ++i) {
      comparison.see({0, {0, i}, i == 0 ? source : usual, i, i == 0 ? source : usual});
      comparison.see({1, {0, i}, i == 0 ? times(expected, 3) : usual, i, i == 0 ? expected : usual});
    }
    return comparison.figures(1).worst_error;
  };
  EXPECT_FLOAT_EQ(worst(1, 1), 2);
  EXPECT_FLOAT_EQ(worst(1, 100), 2);
  EXPECT_FLOAT_EQ(worst(1000, 100), 0.2);
  EXPECT_FLOAT_EQ(worst(0.01, 0.01), 0.02);
}

}  // namespace
}  // namespace assay
