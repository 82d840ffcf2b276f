// Each kernel against the scalar reference, within what rounding its inputs to 16 bits explains.
#include "backend/cuda/kernels.h"

#include "backend/cuda/device_store.h"
#include "backend/cuda/test_gpu.h"
#include "backend/reference/ops.h"
#include "backend/test_program.h"
#include "program/gumbel.h"

namespace assay::cuda {
namespace {

using enum DataType;
using testing::differences;
using testing::random_floats;
using testing::relative_error;

float widen(Half half, std::uint16_t bits) { return half == Half::bf16 ? widen_bf16(bits) : widen_f16(bits); }

class Kernels : public testing::OnGpu {
 protected:
  void SetUp() override {
    OnGpu::SetUp();
    if (!IsSkipped() && !HasFailure()) store.emplace(device.emplace());
  }

  template <class Element>
  Element* send(const std::vector<Element>& values) {
    auto* copy = store->allocate<Element>(values.size());
    device->copy(copy, values.data(), values.size() * sizeof(Element));
    return copy;
  }

  template <class Element>
  std::vector<Element> fetch(const Element* from, std::size_t count) {
    const Memory pinned = device->allocate_pinned(count * sizeof(Element));
    device->copy(pinned.get(), from, count * sizeof(Element));
    device->wait();
    return {static_cast<Element*>(pinned.get()), static_cast<Element*>(pinned.get()) + count};
  }

  // Rounds `values` in place.
  PackedInput send_input(std::vector<float>& values, int tokens, int columns, Half half) {
    PackedInput input{nullptr, divide_up(columns, kUnitColumns), tokens, half};
    std::vector<std::uint16_t> packed(input.bytes() / 2);
    input.data = packed.data();
    for (int i = 0; i < tokens * columns; ++i) {
      values[i] = widen(
          half, *input.at(i / columns, i % columns) = (half == Half::bf16 ? narrow_to_bf16 : narrow_to_f16)(values[i]));
    }
    input.data = send(packed);
    return input;
  }

  std::vector<float> fetch_input(PackedInput input, int tokens, int columns) {
    std::vector<std::uint16_t> packed = fetch(input.data, input.bytes() / 2);
    input.data = packed.data();
    std::vector<float> values(tokens * columns);
    for (int i = 0; i < tokens * columns; ++i) values[i] = widen(input.half, *input.at(i / columns, i % columns));
    return values;
  }

  std::optional<Device> device;
  std::optional<DeviceStore> store;
  std::mt19937 random{11};
};

class Products : public Kernels, public ::testing::WithParamInterface<DataType> {};

TEST_P(Products, EveryBlockShapeGivesTheSameBitsAndTheReferencesValues) {
  const DataType type = GetParam();
  struct Size {
    int rows, columns, tokens;
  };
  const int block = static_cast<int>(assay::info(type).block_values);
  const auto whole_blocks = [&](int columns) { return divide_up(columns, block) * block; };
  // Ragged in each direction. The long one makes every ring wrap around, or under emulation most.
  std::vector<Size> sizes{{41, whole_blocks(96), 11}};
  if (type == bf16 || type == q4_k || !testing::kEmulated)
    sizes.push_back({21, whole_blocks(testing::kEmulated ? 2600 : 8300), 3});
  if (type == bf16 || !testing::kEmulated) sizes.push_back({270, whole_blocks(64), testing::kEmulated ? 131 : 259});
  if (!testing::kEmulated) sizes.push_back({1000, 4096, 300});

  for (const auto [rows, columns, tokens] : sizes) {
    const std::vector<std::byte> stored = testing::random_weights(random, type, rows, columns);
    const Matrix matrix(Tensor{"", type, {static_cast<std::size_t>(rows), static_cast<std::size_t>(columns)}, stored});
    std::vector<float> input = random_floats(random, tokens * columns), weights(rows * columns),
                       expected(tokens * rows);
    const std::vector<float> bias = random_floats(random, divide_up(rows, kTileRows) * kTileRows);
    Product product{store->upload(groups_of(matrix)), send(bias), send_input(input, tokens, columns, half_for(type)),
                    tokens};
    decode(type, stored.data(), weights);
    for (int t = 0; t < tokens; t += rows > 500 ? 37 : 1) {
      reference::multiply(f32, std::as_bytes(std::span(weights)).data(), std::span(bias).first(rows),
                          std::span(input).subspan(t * columns, columns), std::span(expected).subspan(t * rows, rows));
    }

    std::vector<float> first;
    for (const BlockShape& shape : block_shapes(device->facts(), type)) {
      product.parts[0] = {0, rows, send(std::vector<float>(expected.size(), NAN))};
      multiply(*device, product, shape);
      const std::vector<float> actual = fetch(product.parts[0].output, expected.size());
      if (first.empty()) first = actual;
      EXPECT_EQ(differences(actual, first), 0U)
          << "kernel " << shape.kernel << ", " << shape.rows << "x" << shape.tokens << ", " << rows << " rows";
    }
    for (int t = 0; t < tokens; t += rows > 500 ? 37 : 1) {
      EXPECT_LT(relative_error(std::span(first).subspan(t * rows, rows), std::span(expected).subspan(t * rows, rows)),
                is_quantized(type) ? 8e-4
                : columns > 4096   ? 8e-5
                                   : 2e-5);
    }

    const std::vector<RowFacts> last_row{{rows - 1, 1, 0}};
    auto* looked_up = store->allocate<float>(columns);
    look_up(*device, {product.weights, product.weights, send(last_row), looked_up}, 1);
    std::vector<float> sum(columns);
    for (int i = 0; i < columns; ++i) sum[i] = weights[(rows - 1) * columns + i] + weights[columns + i];
    EXPECT_LE(relative_error(fetch(looked_up, columns), sum), is_quantized(type) ? 8e-4 : 0);
  }
}

// All but F32.
INSTANTIATE_TEST_SUITE_P(Types, Products, ::testing::ValuesIn(std::next(kDataTypes.begin()), kDataTypes.end()),
                         [](const auto& each) { return std::string(assay::info(each.param).name); });

TEST_F(Kernels, WeightsTakeAboutTheBytesOfTheirFile) {
  for (const DataType type : kDataTypes) {
    if (type == f32) continue;
    const std::vector<std::byte> stored = testing::random_weights(random, type, 32, 512);
    const Matrix matrix(Tensor{"", type, {32, 512}, stored});
    const std::size_t bytes = store->upload(groups_of(matrix)).bytes();
    EXPECT_EQ(bytes, device_bytes(type, 32, 512)) << assay::info(type).name;
    EXPECT_LE(100 * bytes, (type == q2_k ? 120 : 104) * stored.size()) << assay::info(type).name;
  }
}

TEST_F(Kernels, NormalisesASumOfPickedRows) {
  for (const int width : {8, 264, 4104, 8200}) {
    const Norm op{width == 264 ? NormKind::rms : NormKind::layer, 0.1F, random_floats(random, width),
                  random_floats(random, width)};
    const std::vector<float> left = random_floats(random, 3 * width, 1, 2), right = random_floats(random, 3 * width);
    const Normalization job{width,
                            send(left),
                            send(right),
                            store->allocate<float>(left.size()),
                            send(std::vector{2}),
                            op.kind,
                            op.epsilon,
                            send(op.scale),
                            send(op.bias),
                            store->allocate_input(1, width, Half::f16)};
    normalize(*device, job, 1);
    std::vector<float> sum(width), expected(width);
    for (int i = 0; i < width; ++i) sum[i] = left[2 * width + i] + right[2 * width + i];
    reference::normalize(op, sum, expected);
    EXPECT_EQ(fetch(job.sum + 2 * width, width), sum);
    EXPECT_LT(relative_error(fetch_input(job.output, 1, width), expected), 5e-4) << width;
  }
}

TEST_F(Kernels, AttendsAlikeWhetherOneBlockWalksTheTilesOrEachHasItsOwn) {
  for (const auto& [width, window] : {std::pair{16, 0}, {80, 150}, {128, 0}}) {
    constexpr int kLength = 275, kHeads = 3, kRows = 30, kFirst = kLength - kRows;
    const int pairs = width == 80 ? 19 : width / 2, row_width = kHeads * width;
    const Attention op{kHeads, 1, static_cast<std::size_t>(width), 0.2F, static_cast<std::size_t>(window)};
    const Norm norm{NormKind::rms, 0.1F, random_floats(random, width, 0.2F, 1), {}};
    Rope rope{op.head_width, random_floats(random, pairs, 0.1F, 1)};
    std::vector<float> queries = random_floats(random, kLength * row_width),
                       keys = random_floats(random, kLength * width);
    const std::vector<float> values = random_floats(random, keys.size());

    std::vector<PageId> pages(pages_for(kLength));
    std::iota(pages.rbegin(), pages.rend(), 0);
    std::vector<RowFacts> rows(kLength);
    for (int i = 0; i < kLength; ++i) rows[i] = {0, i, pages[i / kPageTokens]};
    const Rotations rotations{send(rope.frequencies), pairs, send(rows), store->allocate<float>(2 * pairs * kLength)};
    const AttentionLayer layer{kHeads,
                               1,
                               width,
                               window,
                               op.scale,
                               store->allocate<std::uint16_t>(queries.size()),
                               send(std::vector<std::uint16_t>(pages.size() * kPageTokens * 2 * width, 0xFFFF))};
    tabulate(*device, rotations, kLength);
    prepare_heads(*device,
                  {{send(queries), send(norm.scale), norm.epsilon, rotations.table, pairs},
                   {send(keys), nullptr, 0, rotations.table, pairs},
                   send(values),
                   layer,
                   rotations.rows},
                  kLength);

    std::vector<float> turned(keys.size()), normed(row_width), query(row_width), expected(kRows * row_width);
    std::vector<reference::CachedRow> history;
    std::vector<AttentionItem> tiles;
    std::vector<int> first_items(kFirst + 1);
    for (int i = 0; i < kLength; ++i) {
      reference::rotate(rope, i, std::span(keys).subspan(i * width, width),
                        std::span(turned).subspan(i * width, width));
      history.push_back({&turned[i * width], &values[i * width]});
      if (i < kFirst) continue;
      reference::normalize(norm, std::span(queries).subspan(i * row_width, row_width), normed);
      reference::rotate(rope, i, normed, query);
      reference::attend(op, query, history, std::span(expected).subspan((i - kFirst) * row_width, row_width));
      for (int tile = 0; tile <= i / kKeyTile && i % 10 == 4; ++tile) tiles.push_back({i, i, 0, 0, kHeads, tile});
      first_items.push_back(static_cast<int>(tiles.size()));
    }

    const std::vector<AttentionItem> walks{
        {kFirst, kFirst, 0, 0, 64, -1}, {kFirst, kFirst, 0, 64, kRows * kHeads - 64, -1}, {}};
    AttentionJob job{layer, send(walks), send(pages), store->allocate_input(kLength, row_width, Half::f16)};
    attend(*device, job, 3, kLength);
    const std::vector<float> walked = fetch_input(job.output, kLength, row_width);
    EXPECT_LT(relative_error(std::span(walked).subspan(kFirst * row_width), expected), 2e-3) << width;

    job.output = store->allocate_input(kLength, row_width, Half::f16);
    job.may_use_warpgroups = false;
    attend(*device, job, 3, kLength);
    EXPECT_EQ(differences(fetch_input(job.output, kLength, row_width), walked), 0U) << width << ", as on other chips";

    job = {layer,
           send(tiles),
           job.pages,
           store->allocate_input(kLength, row_width, Half::f16),
           store->allocate<float>(tiles.size() * kHeads * partial_floats(width)),
           send(first_items)};
    job.may_use_warpgroups = width != 80;
    attend(*device, job, static_cast<int>(tiles.size()), kLength);
    const std::vector<float> split = fetch_input(job.output, kLength, row_width);
    for (const AttentionItem& item : tiles) {
      const auto row = [&](const std::vector<float>& all) {
        return std::span(all).subspan(item.first_row * row_width, row_width);
      };
      EXPECT_EQ(differences(row(split), row(walked)), 0U) << width << ", row " << item.first_row;
    }
  }
}

TEST_F(Kernels, DrawsTheTokenThatTheHostWould) {
  constexpr int kVocabulary = testing::kEmulated ? 20000 : 151936, kRows = 5;
  std::vector<float> logits = random_floats(random, kRows * kVocabulary, 2);
  logits[77] = logits[9000] = 50;  // A tie.
  logits[kVocabulary + 12345] = -INFINITY;
  const std::vector<Draw> draws{{0, 0}, {0, 0}, {1, 1}, {2, 0.3}, {3, 4}};
  auto* candidates = store->allocate<Candidate>(kRows * kDrawParts);
  draw_candidates(*device, {send(logits), kVocabulary, send(draws), candidates}, kRows);
  const auto winner = [&](int row) {
    return std::ranges::min(fetch(candidates + row * kDrawParts, kDrawParts), &Candidate::beats);
  };

  EXPECT_EQ(winner(0).token, 77);
  EXPECT_TRUE(std::isnan(winner(1).score));
  for (int row = 2; row < kRows; ++row) {
    std::vector<double> scores(kVocabulary);
    for (Token token = 0; token < kVocabulary; ++token) {
      scores[token] =
          logits[row * kVocabulary + token] * draws[row].sharpness + GumbelNoise(draws[row].key, token).value();
    }
    EXPECT_EQ(winner(row).token, std::ranges::max_element(scores) - scores.begin());
    EXPECT_EQ(winner(row).score, std::ranges::max(scores));
  }
}

}  // namespace
}  // namespace assay::cuda
