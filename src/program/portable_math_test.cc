// The oracle is libm, which is right to within a place or so on every platform.
#include "program/portable_math.h"

#include <gtest/gtest.h>

#include <numbers>
#include <random>

#include "program/gumbel.h"

namespace assay {
namespace {

TEST(PortableMath, AgreesWithLibm) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> unit(-1, 1);
  for (int i = 0; i < 20000; ++i) {
    const double x = unit(random) * (i % 2 == 0 ? 690 : 1), y = std::exp(x);
    EXPECT_NEAR(portable_exp(x) / y, 1, 1e-15);
    EXPECT_NEAR(portable_log(y), std::log(y), 1e-15 * std::fabs(x));

    const auto small = static_cast<float>(unit(random) * 87);
    EXPECT_NEAR(exp_f32(small) / std::exp(double{small}), 1, 1.2e-7);

    const auto angle = static_cast<float>(std::exp2(24 * std::fabs(unit(random))) - 1);
    EXPECT_NEAR(portable_rotation(angle).cosine, std::cos(double{angle}), 4e-8);
    EXPECT_NEAR(portable_rotation(angle).sine, std::sin(double{angle}), 4e-8);
  }
}

TEST(PortableMath, ExpIsExactWhereSoftmaxNeedsIt) {
  EXPECT_EQ(exp_f32(0), 1);
  EXPECT_EQ(exp_f32(-INFINITY), 0);
  EXPECT_TRUE(std::isfinite(exp_f32(INFINITY)));
  EXPECT_TRUE(std::isnan(exp_f32(NAN)));
}

TEST(GumbelNoise, HasGumbelsMeanAndVarianceAndStaysUnderItsCeiling) {
  constexpr int kDraws = 200000;
  double sum = 0, squares = 0;
  for (int i = 0; i < kDraws; ++i) {
    const GumbelNoise noise(draw_key(i % 7, i % 3, i / 1000), i % 1000);
    ASSERT_LT(noise.value(), noise.ceiling());
    ASSERT_LT(noise.ceiling(), GumbelNoise::kHighest);
    sum += noise.value();
    squares += noise.value() * noise.value();
  }
  const double mean = sum / kDraws;
  EXPECT_NEAR(mean, std::numbers::egamma, 0.01);
  EXPECT_NEAR(squares / kDraws - mean * mean, std::numbers::pi * std::numbers::pi / 6, 0.03);
}

}  // namespace
}  // namespace assay
