// Each kernel, on each instruction set of this machine, against its scalar twin: the audit's trials on many more
// inputs.
#include "backend/cpu/kernels.h"

#include <gtest/gtest.h>

#include <array>

#include "backend/audit_tools.h"
#include "backend/cpu/audit_trials.h"

namespace assay::cpu {
namespace {

using enum DataType;
using auditing::random_floats;
using auditing::random_weights;

class EveryInstructionSet : public ::testing::Test {
 protected:
  void SetUp() override {
    if (tables.empty()) GTEST_SKIP() << "This CPU has none of the SIMD targets.";
  }

  void check_product(DataType type, std::span<const std::byte> stored, std::size_t rows, std::size_t columns,
                     const std::vector<float>& input, const std::vector<float>& bias) {
    SCOPED_TRACE(::testing::Message() << info(type).name << ' ' << rows << 'x' << columns);
    const Matrix weights(Tensor{"", type, {rows, columns}, stored});
    for (Kernels kernels : tables) {
      EXPECT_TRUE(input_agrees(kernels, is_quantized(type), input, columns)) << kernels.isa;
      for (const Layout layout : {Layout::by_plane, Layout::by_group}) {
        if (layout == Layout::by_group && !kernels.reads_by_group) continue;
        kernels.layout = layout;
        SCOPED_TRACE(::testing::Message() << kernels.isa << (layout == Layout::by_plane ? " by plane" : " by group"));
        EXPECT_TRUE(packing_agrees(kernels, weights));
        EXPECT_TRUE(product_agrees(kernels, weights, bias, input));
        EXPECT_TRUE(unpacking_agrees(kernels, weights));
      }
    }
  }

  const std::vector<Kernels> tables = available_kernels();
  std::mt19937 random{7};
};

TEST_F(EveryInstructionSet, MultipliesEveryTypeAndTokenCountOnAwkwardShapes) {
  for (const DataType type : kDataTypes) {
    for (std::size_t round = 0; round < 2; ++round) {
      for (const std::size_t rows : {1, 31, 32, 77}) {
        const std::size_t columns =
            (1 + random() % (is_quantized(type) ? 768 / info(type).block_values : 300)) * info(type).block_values;
        check_product(type, random_weights(random, type, rows, columns), rows, columns,
                      random_floats(random, kTokenGroup * columns), random_floats(random, round % 2 * rows));
      }
    }
  }
}

TEST_F(EveryInstructionSet, DoesNotSaturateOnTheLargestCodes) {
  for (const DataType type : kDataTypes) {
    if (!is_quantized(type)) continue;
    for (const int fill : {0x00, 0x7F, 0x80, 0xFF}) {
      std::vector<std::byte> stored(bytes_for(type, 256), static_cast<std::byte>(fill));
      with_block(type, [&]<class Block>(std::type_identity<Block>) {
        for (Block& block : std::span(reinterpret_cast<Block*>(stored.data()), stored.size() / sizeof(Block))) {
          block.scale = 0x3C00;
          if constexpr (requires { block.offset; }) block.offset = 0x3C00;
          if constexpr (requires { block.minimum_scale; }) block.minimum_scale = 0x3C00;
        }
      });
      std::vector<float> input(512, 3);
      std::fill_n(input.begin(), 256, -3);
      check_product(type, stored, 1, 256, input, {});
    }
  }
}

TEST_F(EveryInstructionSet, MultipliesInputsOfAnyMagnitude) {
  for (const DataType type : {f32, q8_0, q4_0}) {
    for (const float size : {0.0F, 1e-44F, 1e-37F, 1e-30F, 1e29F}) {
      std::vector<float> input = random_floats(random, 64);
      for (float& x : input) x *= size;
      check_product(type, random_weights(random, type, 40, 64), 40, 64, input, {});
    }
  }
}

TEST_F(EveryInstructionSet, NormalisesRotatesAndActivatesAtEveryWidth) {
  for (std::size_t width = 1; width < 70; ++width) {
    const std::vector<float> input = random_floats(random, 3 * width, width % 5 == 0 ? 100 : 2, 1);
    const std::vector<float> other = random_floats(random, input.size());
    const std::vector<float> scale = random_floats(random, width), bias = random_floats(random, width % 2 * width);
    const Rope rope{width, random_floats(random, width % 3 == 0 ? width / 3 : width / 2, 0.1F, 1)};
    for (const Kernels& kernels : tables) {
      SCOPED_TRACE(::testing::Message() << kernels.isa << ", width " << width);
      for (const NormKind kind : {NormKind::rms, NormKind::layer}) {
        EXPECT_TRUE(norm_agrees(kernels, {kind, 1e-6F, scale, bias}, input));
      }
      EXPECT_TRUE(rope_agrees(kernels, rope, 1000, input));
      for (const Activation kind : {Activation::silu, Activation::gelu_tanh, Activation::gelu_erf}) {
        EXPECT_TRUE(activation_agrees(kernels, kind, {}, input));
        EXPECT_TRUE(activation_agrees(kernels, kind, other, input));
      }
      EXPECT_TRUE(add_agrees(kernels, input, other));
    }
  }
}

TEST_F(EveryInstructionSet, AttendsAcrossTilesAndWindowsOverStaleNaNs) {
  for (int round = 0; round < 60; ++round) {
    const DataType type = std::array{f16, f32, q8_0, f16, q8_0, f32, f16}[round % 7];
    const std::size_t width = type == q8_0 ? 32 * (1 + random() % 8) : 16 * (1 + random() % 16),
                      length = 1 + random() % 300;
    const std::size_t count = 1 + random() % std::min(length, kMaxQueries);
    const Attention op{round % 4 == 0 ? 1 + random() % 8 : 1, 1, width, round % 5 == 0 ? 9 : 0.2F,
                       round % 3 == 0 ? 1 + random() % 200 : 0};
    const std::vector<float> keys = random_floats(random, length * width), values = random_floats(random, keys.size());
    const std::vector<float> queries = random_floats(random, count * width);
    const History history{type, width, keys, values};
    for (const Kernels& kernels : tables) {
      EXPECT_TRUE(store_agrees(kernels, history)) << kernels.isa << ", round " << round;
      EXPECT_TRUE(attention_agrees(kernels, op, history, queries)) << kernels.isa << ", round " << round;
    }
  }
}

}  // namespace
}  // namespace assay::cpu
