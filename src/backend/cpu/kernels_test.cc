// Each kernel, on each instruction set of this machine, against its scalar twin.
#include "backend/cpu/kernels.h"

#include <gtest/gtest.h>

#include "backend/reference/ops.h"
#include "backend/test_program.h"
#include "base/page_buffer.h"
#include "program/portable_math.h"

namespace assay::cpu {
namespace {

using enum DataType;
using testing::differences;
using testing::random_floats;

class EveryInstructionSet : public ::testing::Test {
 protected:
  void SetUp() override {
    if (tables.empty()) GTEST_SKIP() << "This CPU has none of the SIMD targets.";
  }

  // Compares one product of `input`'s rows, and checks that nothing beside the output is written.
  void check_product(DataType type, std::span<const std::byte> stored, std::size_t rows, std::size_t columns,
                     const std::vector<float>& input, const std::vector<float>& bias) {
    const Matrix source(Tensor{"", type, {rows, columns}, stored});
    PackedMatrix packed(source);
    const PageBuffer memory(packed.bytes());
    packed.data = memory.data();
    packed.pack(source, 0, packed.panels());

    const std::size_t tokens = input.size() / columns, stride = rows + 1;
    std::vector<float> expected(tokens * stride, 42);
    for (std::size_t t = 0; t < tokens; ++t) {
      reference::multiply(type, stored.data(), bias, {&input[t * columns], columns}, {&expected[t * stride], rows});
    }
    for (const Kernels& kernels : tables) {
      PackedInput view{nullptr, columns, is_quantized(type)};
      std::vector<InputCell> cells(view.cells_for(tokens));
      view.cells = cells.data();
      for (std::size_t t = 0; t < tokens; ++t) kernels.pack_input(view, t, 0, &input[t * columns], columns);
      std::vector<float> actual(tokens * stride, 42);
      kernels.multiply({packed, bias.empty() ? nullptr : bias.data(), 0, packed.panels(), view.cells, tokens,
                        actual.data(), stride});
      EXPECT_EQ(differences(actual, expected), 0U)
          << kernels.isa << ' ' << info(type).name << ' ' << rows << 'x' << columns << ", " << tokens << " tokens";
    }

    std::vector<float> row(columns), expected_row(columns);
    packed.decode_row(rows - 1, row);
    decode(type, &stored[(rows - 1) * source.row_bytes()], expected_row);
    EXPECT_EQ(differences(row, expected_row), 0U) << info(type).name;
  }

  const std::vector<Kernels> tables = available_kernels();
  std::mt19937 random{7};
};

TEST_F(EveryInstructionSet, MultipliesEveryTypeAndTokenCountOnAwkwardShapes) {
  for (const DataType type : {f32, f16, bf16, q8_0, q4_0, q6_k}) {
    for (std::size_t tokens = 1; tokens <= kTokenGroup; ++tokens) {
      for (const std::size_t rows : {1, 31, 32, 77}) {
        const std::size_t columns = (1 + random() % (is_quantized(type) ? 3 : 70)) * info(type).block_values;
        check_product(type, testing::random_weights(random, type, rows, columns), rows, columns,
                      random_floats(random, tokens * columns), random_floats(random, tokens % 2 * rows));
      }
    }
  }
}

TEST_F(EveryInstructionSet, DoesNotSaturateOnTheLargestCodes) {
  for (const DataType type : {q8_0, q4_0, q6_k}) {
    for (const int fill : {0x00, 0x7F, 0x80, 0xFF}) {
      std::vector<std::byte> stored(bytes_for(type, 256), static_cast<std::byte>(fill));
      for (std::size_t block = 0; block < stored.size(); block += info(type).block_bytes) {
        stored[block + (type == q6_k ? offsetof(BlockQ6_K, scale) : 0) + 1] = std::byte{0x3C};  // A finite scale.
      }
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
      check_product(type, testing::random_weights(random, type, 40, 64), 40, 64, input, {});
    }
  }
}

TEST_F(EveryInstructionSet, NormalisesRotatesAndActivatesAtEveryWidth) {
  for (std::size_t width = 1; width < 70; ++width) {
    const std::vector<float> input = random_floats(random, 3 * width, width % 5 == 0 ? 100 : 2, 1);
    const std::vector<float> other = random_floats(random, input.size());
    std::vector<float> expected(input.size());
    const auto check = [&](const char* kernel, const auto& run) {
      for (const Kernels& kernels : tables) {
        std::vector<float> actual = input;
        run(kernels, actual.data());
        EXPECT_EQ(differences(actual, expected), 0U) << kernels.isa << ' ' << kernel << ", width " << width;
      }
    };

    for (const NormKind kind : {NormKind::rms, NormKind::layer}) {
      const Norm op{kind, 1e-6F, random_floats(random, width), random_floats(random, width % 2 * width)};
      reference::normalize(op, input, expected);
      check("normalize", [&](const Kernels& kernels, float* row) { kernels.normalize(op, row, row, input.size()); });
    }

    Rope rope{width, random_floats(random, width % 3 == 0 ? width / 3 : width / 2, 0.1F, 1)};
    const std::size_t pairs = rope.frequencies.size();
    std::vector<float> rotations(2 * pairs);
    for (std::size_t i = 0; i < pairs; ++i) {
      const Rotation rotation = portable_rotation(1000 * rope.frequencies[i]);
      rotations[i] = rotation.cosine;
      rotations[pairs + i] = rotation.sine;
    }
    reference::rotate(rope, 1000, input, expected);
    check("rotate",
          [&](const Kernels& kernels, float* row) { kernels.rotate(rope, rotations.data(), row, row, input.size()); });

    for (const Activation kind : {Activation::silu, Activation::gelu_tanh}) {
      for (std::size_t i = 0; i < input.size(); ++i) expected[i] = reference::activate(kind, input[i]);
      check("activate",
            [&](const Kernels& kernels, float* row) { kernels.activate(kind, nullptr, row, input.size()); });
      for (std::size_t i = 0; i < input.size(); ++i) expected[i] = reference::activate(kind, other[i]) * input[i];
      check("gate",
            [&](const Kernels& kernels, float* row) { kernels.activate(kind, other.data(), row, input.size()); });
    }

    for (std::size_t i = 0; i < input.size(); ++i) expected[i] = input[i] + other[i];
    check("add", [&](const Kernels& kernels, float* row) { kernels.add(row, other.data(), row, input.size()); });
  }
}

TEST_F(EveryInstructionSet, AttendsAcrossTilesAndWindowsOverStaleNaNs) {
  const auto scratch = std::make_unique<AttentionScratch>();
  for (int round = 0; round < 60; ++round) {
    const std::size_t width = 16 * (1 + random() % 16), length = 1 + random() % 300;
    const std::size_t count = 1 + random() % std::min(length, kMaxQueries);
    const DataType type = round % 2 == 0 ? f16 : f32;
    const Attention op{1, 1, width, round % 5 == 0 ? 9 : 0.2F, round % 3 == 0 ? 1 + random() % 200 : 0};
    const std::vector<float> keys = random_floats(random, length * width), values = random_floats(random, keys.size());
    const std::vector<float> inputs = random_floats(random, count * width);

    std::vector<float> cached_keys = keys, cached_values = values, expected(inputs.size());
    for (float& x : cached_keys) x = reference::round_for_cache(type, x);
    for (float& x : cached_values) x = reference::round_for_cache(type, x);
    std::vector<reference::CachedRow> history(length);
    for (std::size_t i = 0; i < length; ++i) history[i] = {&cached_keys[i * width], &cached_values[i * width]};
    for (std::size_t q = 0; q < count; ++q) {
      reference::attend(op, {&inputs[q * width], width}, std::span(history).first(length - count + q + 1),
                        {&expected[q * width], width});
    }

    std::vector<PageId> pages(pages_for(length));
    std::iota(pages.rbegin(), pages.rend(), 0);
    for (const Kernels& kernels : tables) {
      const std::size_t page_bytes = 2 * kPageTokens * bytes_for(type, width);
      std::vector<std::byte> pool(pages.size() * page_bytes, std::byte{0xFF});
      const CachedHead head{pool.data(), page_bytes, pages.data(), type};
      for (std::size_t i = 0; i < length; ++i) kernels.store(head, width, i, &keys[i * width], &values[i * width]);
      std::vector<float> actual(inputs.size());
      std::vector<Query> queries(count);
      for (std::size_t q = 0; q < count; ++q) queries[q] = {&inputs[q * width], &actual[q * width], length - count + q};
      kernels.attend(op, head, queries, *scratch);
      EXPECT_EQ(differences(actual, expected), 0U) << kernels.isa << ", round " << round;
    }
  }
}

}  // namespace
}  // namespace assay::cpu
