#include "backend/cuda/audit_trials.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/audit_tools.h"
#include "backend/reference/ops.h"
#include "format/half.h"
#include "program/gumbel.h"
#include "program/portable_math.h"

namespace assay::cuda {
namespace {

constexpr std::uint16_t kHalfNaN = 0xFFFF;

float widen(Half half, std::uint16_t bits) { return half == Half::bf16 ? widen_bf16(bits) : widen_f16(bits); }

// Rounds `value` in place, and gives its bits.
std::uint16_t narrow(Half half, float& value) {
  const std::uint16_t bits = half == Half::bf16 ? narrow_to_bf16(value) : narrow_to_f16(value);
  value = widen(half, bits);
  return bits;
}

// Bounds on the relative error. Quantised weights are scaled in F16, with up to three roundings.
double rounding_error(Half half) { return half == Half::bf16 ? 4e-3 : 5e-4; }
// Tensor cores cut each sum short where a CPU rounds it, so their error grows with a row's length.
double weight_error(DataType type, int columns = 0) {
  return is_quantized(type) ? 8e-4 : 2e-5 * std::max(1, columns / 2048);
}

template <class Values>
auto row_of(Values& values, std::size_t row, std::size_t width) {
  return std::span(values).subspan(row * width, width);
}

std::vector<float> rotation_table(std::span<const float> frequencies, std::span<const RowFacts> rows) {
  const std::size_t pairs = frequencies.size();
  std::vector<float> table(2 * pairs * rows.size());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::size_t i = 0; i < pairs; ++i) {
      const Rotation rotation = portable_rotation(static_cast<float>(rows[row].position) * frequencies[i]);
      table[2 * row * pairs + i] = rotation.cosine;
      table[(2 * row + 1) * pairs + i] = rotation.sine;
    }
  }
  return table;
}

// Writes one head of a token's keys (side 0) or values to a cache on the host, and rounds them in place.
void write_cache(const AttentionLayer& layer, const RowFacts& row, int side, std::span<float> values) {
  if (!layer.quantized) {
    std::uint16_t* place = layer.key(row.page, 0, row.position) + side * layer.value_offset();
    for (float& value : values) *place++ = narrow(Half::f16, value);
    return;
  }
  const std::size_t token = row.position % kPageTokens;
  for (std::size_t i = 0; i < values.size() / 32; ++i) {
    BlockQ8_0 encoded{};
    encode(DataType::q8_0, row_of(values, i, 32), reinterpret_cast<std::byte*>(&encoded));
    CacheBlock& block = layer.blocks(row.page, 0, side)[i];
    block.scales[token] = encoded.scale;
    for (int j = 0; j < 32; ++j) block.codes[j / 16][token][j % 16] = encoded.quants[j] + 128;
  }
  reference::round_for_cache(DataType::q8_0, values);
}

// Of one KV head, and full of NaNs.
std::vector<std::uint16_t> empty_cache(const KernelUses::AttentionUse& use, std::size_t pages) {
  return std::vector(pages * kPageTokens * bytes_for(use.kv_type, use.head_width), kHalfNaN);
}

}  // namespace

bool Trials::close(std::span<const float> actual, std::span<const float> expected, double tolerance) {
  double error = 0, size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(double{actual[i]} - expected[i], 2);
    size += std::pow(double{expected[i]}, 2);
  }
  return std::sqrt(error / size) < tolerance;
}

std::vector<float> Trials::floats(std::size_t count, float spread, float mean) {
  return auditing::random_floats(random_, count, spread, mean);
}

PackedInput Trials::send_input(std::span<float> values, int tokens, Half half) {
  const int columns = static_cast<int>(values.size()) / tokens;
  PackedInput input{nullptr, divide_up(columns, kUnitColumns), tokens, half};
  std::vector<std::uint16_t> packed(input.bytes() / 2);
  input.data = packed.data();
  for (int i = 0; i < tokens * columns; ++i) *input.at(i / columns, i % columns) = narrow(half, values[i]);
  input.data = send(packed);
  return input;
}

std::vector<float> Trials::fetch_input(PackedInput input, int tokens, int columns) {
  std::vector<std::uint16_t> packed = fetch(input.data, input.bytes() / 2);
  input.data = packed.data();
  std::vector<float> values(static_cast<std::size_t>(tokens) * columns);
  for (int i = 0; i < tokens * columns; ++i) values[i] = widen(input.half, *input.at(i / columns, i % columns));
  return values;
}

// `columns` is rounded up to whole blocks.
Trials::Weights Trials::random_weights(DataType type, int rows, int columns) {
  const std::size_t height = rows, block = info(type).block_values, width = (columns + block - 1) / block * block;
  const std::vector<std::byte> stored = auditing::random_weights(random_, type, height, width);
  const Matrix matrix(Tensor{"", type, {height, width}, stored});
  Weights weights{store_.upload(groups_of(matrix)), std::vector<float>(height * width)};
  decode(type, stored.data(), weights.values);
  return weights;
}

bool Trials::packing(DataType type) {
  constexpr int kRows = kTileRows + 5;
  const auto [packed, values] = random_weights(type, kRows, kUnitColumns + 6);
  const std::size_t columns = packed.columns;
  std::vector<RowFacts> rows(kRows);
  const std::vector<float> bias = floats(columns, 0.05F);
  std::vector<float> expected(values.size());
  for (int row = 0; row < kRows; ++row) {
    rows[row] = {row, (row + 1) % kRows, 0};
    for (std::size_t i = 0; i < columns; ++i) {
      expected[row * columns + i] = values[row * columns + i] + values[rows[row].position * columns + i] + bias[i];
    }
  }
  float* output = send(std::vector<float>(expected.size(), NAN));
  kernels_.look_up(device_, {packed, packed, send(rows), output, send(bias)}, kRows);
  return close(fetch(output, expected.size()), expected, weight_error(type));
}

bool Trials::product(DataType type, int rows, int columns, int tokens) {
  random_.seed(1);  // The error of so few values varies, so every model gets those that the tests have tried.
  const auto [packed, values] = random_weights(type, rows, columns);
  std::vector<float> input = floats(static_cast<std::size_t>(tokens) * packed.columns);
  const std::vector<float> bias = floats(static_cast<std::size_t>(packed.tiles) * kTileRows);
  const std::vector<float> unwritten(static_cast<std::size_t>(tokens) * rows, NAN);
  Product job{
      .weights = packed, .bias = send(bias), .input = send_input(input, tokens, half_for(type)), .tokens = tokens};
  job.parts[0] = {0, rows, store_.allocate<float>(unwritten.size())};

  std::vector<float> first;
  for (const BlockShape& shape : block_shapes(device_.facts(), type)) {
    device_.copy(job.parts[0].output, unwritten.data(), unwritten.size() * sizeof(float));
    kernels_.multiply(device_, job, shape);
    const std::vector<float> actual = fetch(job.parts[0].output, unwritten.size());
    if (first.empty()) first = actual;
    if (actual != first) return false;
  }
  // The shapes vouch for each other, so a sample of a long batch is enough. An odd step visits every place in a group.
  std::vector<float> expected(rows);
  for (int token = 0; token < tokens; token += tokens / 16 | 1) {
    reference::multiply(DataType::f32, std::as_bytes(std::span(values)).data(), std::span(bias).first(rows),
                        row_of(input, token, packed.columns), expected);
    if (!close(row_of(first, token, rows), expected, weight_error(type, columns))) return false;
  }
  return true;
}

// The activation ends a product, so it is held to the same product's plain results.
bool Trials::activation(DataType type, const KernelUses::ActivationUse& use) {
  constexpr int kRows = 2 * kTileRows, kTokens = 3, kGroup = kTileRows / 2;
  const DeviceMatrix packed = random_weights(type, kRows, kUnitColumns).packed;
  const Half half = half_for(type);
  std::vector<float> input = floats(std::size_t{kTokens} * packed.columns, 2);
  Product job{.weights = packed, .input = send_input(input, kTokens, half), .tokens = kTokens};
  job.parts[0] = {0, kRows, store_.allocate<float>(std::size_t{kTokens} * kRows)};
  multiply(device_, job);
  const std::vector<float> sums = fetch(job.parts[0].output, std::size_t{kTokens} * kRows);

  const int width = use.gated ? kRows / 2 : kRows;
  std::vector<float> expected(static_cast<std::size_t>(kTokens) * width);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const std::size_t gate = i / kGroup * kTileRows + i % kGroup;
    expected[i] = use.gated ? reference::activate(use.activation, sums[gate]) * sums[gate + kGroup]
                            : reference::activate(use.activation, sums[i]);
  }
  job.parts[0] = {};
  job.hidden = store_.allocate_input(kTokens, width, half);
  job.activation = use.activation;
  job.gated = use.gated;
  return std::ranges::all_of(block_shapes(device_.facts(), type), [&](const BlockShape& shape) {
    device_.clear(job.hidden.data, job.hidden.bytes());
    kernels_.multiply(device_, job, shape);
    return close(fetch_input(job.hidden, kTokens, width), expected, rounding_error(half));
  });
}

bool Trials::norm(const KernelUses::NormUse& use, Half half, int width) {
  constexpr std::size_t kRows = 2;
  const Norm op{use.kind, 0.1F, floats(width), floats(use.biased ? width : 0)};
  const std::vector<float> left = floats(kRows * width, 1, 2), right = floats(left.size());
  std::vector<float> sum(left.size()), expected(left.size());
  std::ranges::transform(left, right, sum.begin(), std::plus{});
  reference::normalize(op, sum, expected);
  const Normalization job{.width = width,
                          .left = send(left),
                          .right = send(right),
                          .sum = store_.allocate<float>(sum.size()),
                          .kind = op.kind,
                          .epsilon = op.epsilon,
                          .scale = send(op.scale),
                          .bias = send(op.bias),
                          .output = store_.allocate_input(kRows, width, half),
                          .unrounded = send(std::vector<float>(sum.size(), NAN))};
  kernels_.normalize(device_, job, kRows);
  return fetch(job.sum, sum.size()) == sum && close(fetch(job.unrounded, sum.size()), expected, 2e-5) &&
         close(fetch_input(job.output, kRows, width), expected, rounding_error(half));
}

bool Trials::rotations(int pairs) {
  const std::vector<float> frequencies = floats(pairs, 0.1F, 1);
  const std::vector<RowFacts> rows{{0, 1, 0}, {0, 1000, 0}, {0, 100'000, 0}};
  const std::vector<float> expected = rotation_table(frequencies, rows);
  const Rotations job{send(frequencies), pairs, send(rows), store_.allocate<float>(expected.size())};
  kernels_.tabulate(device_, job, static_cast<int>(rows.size()));
  return close(fetch(job.table, expected.size()), expected, 2e-5);
}

bool Trials::store(const KernelUses::AttentionUse& use, int pairs, bool normed) {
  const std::vector<RowFacts> rows{{0, kPageTokens - 1, 1}, {0, kPageTokens, 0}};
  const std::size_t width = use.head_width;
  std::vector<std::uint16_t> cache = empty_cache(use, 2);
  const Norm norm{NormKind::rms, 0.1F, floats(normed ? width : 0, 0.2F, 1), {}};
  const Rope rope{width, floats(pairs, 0.1F, 1)};
  const std::vector<float> queries = floats(rows.size() * use.group * width), keys = floats(rows.size() * width);
  std::vector<float> values = floats(keys.size());
  // The first token's values lie halfway between codes, and the last one's end in a block of zeros.
  for (std::size_t i = 0; i < width; ++i) values[i] = i % 32 == 0 ? 127 : static_cast<float>(i) - 64.5F;
  if (width > 32) std::fill_n(values.rbegin(), 32, 0);

  const HeadPreparation::Source shared{.norm_scale = send(norm.scale),
                                       .epsilon = norm.epsilon,
                                       .rotations = send(rotation_table(rope.frequencies, rows)),
                                       .pairs = pairs};
  HeadPreparation job{.query = shared,
                      .key = shared,
                      .values = send(values),
                      .layer = {static_cast<int>(use.group), 1, static_cast<int>(width), 0, 1,
                                send(std::vector(queries.size(), kHalfNaN)), send(cache), is_quantized(use.kv_type)},
                      .rows = send(rows)};
  job.query.values = send(queries);
  job.key.values = send(keys);
  job.key.tapped = store_.allocate<float>(keys.size());
  kernels_.prepare_heads(device_, job, static_cast<int>(rows.size()));

  // The cache is held bit for bit to the keys as they were before their rounding.
  std::vector<float> turned_keys = fetch(job.key.tapped, keys.size()), turned_queries(queries.size());
  std::ranges::transform(fetch(job.layer.queries, queries.size()), turned_queries.begin(), widen_f16);
  AttentionLayer on_host = job.layer;
  on_host.cache = cache.data();
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const auto prepared = [&](std::span<const float> heads) {
      std::vector<float> scaled(heads.begin(), heads.end()), turned(heads.size());
      if (normed) reference::normalize(norm, heads, scaled);
      reference::rotate(rope, rows[row].position, scaled, turned);
      return turned;
    };
    const std::size_t all = use.group * width;
    if (!close(row_of(turned_queries, row, all), prepared(row_of(queries, row, all)), rounding_error(Half::f16)) ||
        !close(row_of(turned_keys, row, width), prepared(row_of(keys, row, width)), 2e-5)) {
      return false;
    }
    write_cache(on_host, rows[row], 0, row_of(turned_keys, row, width));
    write_cache(on_host, rows[row], 1, row_of(values, row, width));
  }
  return fetch(job.layer.cache, cache.size()) == cache;
}

// The rows fill more than one block, on both sides of a tile's edge. The last is then taken as a decoding row is.
// In bidirectional attention they all see the whole history.
bool Trials::attention(const KernelUses::AttentionUse& use, Half half) {
  const int heads = std::min(static_cast<int>(use.group), kBlockQueries), width = static_cast<int>(use.head_width);
  const int rows = kBlockQueries / heads + 1, row_width = heads * width;
  const int first = (use.window == 0 ? 1 : 2) * kKeyTile - rows / 2, length = first + rows;
  Attention op{static_cast<std::size_t>(heads), 1, use.head_width, 1 / std::sqrt(static_cast<float>(width)),
               use.window};
  op.bidirectional = use.bidirectional;
  std::vector<float> queries = floats(static_cast<std::size_t>(rows) * row_width);
  std::vector<float> keys = floats(length * use.head_width), values = floats(keys.size());

  std::vector<PageId> pages(pages_for(length));
  std::iota(pages.rbegin(), pages.rend(), 0);
  std::vector<std::uint16_t> halves(queries.size()), cache = empty_cache(use, pages.size());
  for (std::size_t i = 0; i < halves.size(); ++i) halves[i] = narrow(Half::f16, queries[i]);
  AttentionLayer layer{heads,
                       1,
                       width,
                       static_cast<int>(op.window),
                       op.scale,
                       send(halves),
                       cache.data(),
                       is_quantized(use.kv_type),
                       use.bidirectional};
  std::vector<reference::CachedRow> history;
  std::vector<float> expected(queries.size());
  for (int position = 0; position < length; ++position) {
    const std::span key = row_of(keys, position, width), value = row_of(values, position, width);
    write_cache(layer, {0, position, pages[position / kPageTokens]}, 0, key);
    write_cache(layer, {0, position, pages[position / kPageTokens]}, 1, value);
    history.push_back({key.data(), value.data()});
  }
  reference::attend(op, queries, history, expected);
  layer.cache = send(cache);

  const std::vector<AttentionItem> walks{{0, first, 0, 0, kBlockQueries, -1, length},
                                         {0, first, 0, kBlockQueries, rows * heads - kBlockQueries, -1, length}};
  AttentionJob job{layer, send(walks), send(pages), store_.allocate_input(rows, row_width, half)};
  kernels_.attend(device_, job, static_cast<int>(walks.size()), rows);
  const std::vector<float> walked = fetch_input(job.output, rows, row_width);

  std::vector<AttentionItem> tiles(divide_up(length, kKeyTile));
  const int items = static_cast<int>(tiles.size());
  for (int tile = 0; tile < items; ++tile) tiles[tile] = {0, length - 1, 0, 0, heads, tile, length};
  job.layer.queries += queries.size() - row_width;
  job.items = send(tiles);
  job.output = store_.allocate_input(1, row_width, half);
  job.partials = store_.allocate<float>(tiles.size() * heads * partial_floats(width));
  job.first_items = send(std::vector{0, items});
  kernels_.attend(device_, job, items, 1);
  return close(walked, expected, std::max(2e-3, rounding_error(half))) &&
         std::ranges::equal(fetch_input(job.output, 1, row_width), row_of(walked, rows - 1, row_width));
}

// The rows go in two steps, and the state through two slots.
bool Trials::delta_rule(const KernelUses::DeltaUse& use) {
  constexpr int kRows = 21, kFirstStep = 19;  // The first step has three stages of rows.
  const auditing::DeltaTrial trial(random_, use, kRows);
  const DeltaNet& op = trial.op;
  const int heads = static_cast<int>(op.value_heads);
  DeltaJob job{static_cast<int>(op.key_heads),
               heads,
               static_cast<int>(op.key_width),
               static_cast<int>(op.value_width),
               op.tiled,
               send(op.convolution),
               send(op.decay_rates),
               send(op.decay_biases),
               send(trial.mixed),
               send(trial.decay),
               send(trial.strength),
               send(std::vector<float>(trial.expected.size(), NAN)),
               nullptr,
               send(std::vector<float>(2 * op.state_floats(), NAN))};
  job.heads = store_.allocate<float>(std::size_t{kRows} * job.row_floats());
  const float* output = job.output;
  std::vector<RowFacts> rows(kRows, {.state = kNoState, .save = kNoState});
  rows[kFirstStep - 1].save = rows[kFirstStep].state = rows[kFirstStep + 1].state = 1;
  rows.back().save = 0;
  job.rows = send(rows);
  job.row_count = kFirstStep;
  job.span_starts = send(std::vector{0, job.row_count});
  job.spans = 1;
  kernels_.recur(device_, job);
  job.rows += kFirstStep;
  job.row_count = kRows - kFirstStep;
  job.span_starts = send(std::vector{0, job.row_count});
  job.mixed += kFirstStep * job.channels();
  job.decay += kFirstStep * heads;
  job.strength += kFirstStep * heads;
  job.output += kFirstStep * heads * job.value_width;
  kernels_.recur(device_, job);
  return close(fetch(output, trial.expected.size()), trial.expected, 2e-5);
}

bool Trials::gate(Half half, bool normed, int width) {
  constexpr int kRows = 2, kHeads = 2;
  std::vector<float> values = floats(std::size_t{kRows} * kHeads * width);
  const std::vector<float> gates = floats(values.size(), 2);
  const Norm norm{NormKind::rms, 0.1F, floats(normed ? width : 0, 0.2F, 1), {}};
  const PackedInput output = send_input(values, kRows, half);
  const Gating job{kHeads,
                   width,
                   normed ? send(values) : nullptr,
                   send(norm.scale),
                   norm.epsilon,
                   send(gates),
                   normed ? Activation::silu : Activation::sigmoid,
                   output};
  kernels_.gate_heads(device_, job, kRows);
  if (normed) reference::normalize(norm, values, values);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] *= reference::activate(job.activation, gates[i]);
  return close(fetch_input(output, kRows, kHeads * width), values, rounding_error(half));
}

bool Trials::adapter(Half half) {
  constexpr std::size_t kRows = 2, kColumns = 40, kWidth = 24, kRank = 5;
  std::vector<float> input = floats(kRows * kColumns), sums[] = {floats(kRows * kWidth), floats(kRows * kWidth)};
  std::vector<float> interleaved(2 * kRows * kWidth), expected(kRows * kWidth);
  for (std::size_t i = 0; i < interleaved.size(); ++i) interleaved[i] = sums[i / 8 % 2][i / 16 * 8 + i % 8];
  float* outputs = send(interleaved);
  Adaptation job{.input = send_input(input, kRows, half),
                 .columns = kColumns,
                 .count = 2,
                 .targets = {{0, kWidth, outputs, 2 * kWidth}, {1, kWidth, outputs + 8, 2 * kWidth}},
                 .narrowed = store_.allocate<float>(kRows * kMostParts * kMostRank),
                 .hidden = store_.allocate_input(kRows, kWidth, half),
                 .activation = Activation::silu};
  std::vector<LowRank> updates;
  for (std::vector<float>& sum : sums) {
    const std::vector<float> down = floats(kRank * kColumns), up = floats(kRank * kWidth);
    reference::add_update({kRank, 0.1F, down.data(), up.data(), kWidth}, row_of(input, 1, kColumns),
                          row_of(sum, 1, kWidth));
    updates.push_back({kRank, 0.1F, send(down), send(up), kWidth});
  }
  job.rows = send(std::vector<RowFacts>{{}, {.updates = send(updates)}});
  kernels_.adapt(device_, job, kRows);
  for (std::size_t i = 0; i < expected.size(); ++i)
    expected[i] = reference::activate(job.activation, sums[0][i]) * sums[1][i];
  return close(fetch_input(job.hidden, kRows, kWidth), expected, rounding_error(half));
}

bool Trials::experts(Half half, int rows) {
  constexpr int kExperts = 5, kChosen = 2, kWidth = kTileRows;
  auto [stack, weights] =
      random_weights(half == Half::bf16 ? DataType::bf16 : DataType::f16, kExperts * kWidth, kWidth);
  stack.tiles = 1;
  std::vector<float> input = floats(static_cast<std::size_t>(rows) * kWidth);
  std::vector<float> scores = floats(static_cast<std::size_t>(rows) * kExperts);
  std::fill_n(scores.begin(), kExperts, 1.0F);  // A tie.
  const std::vector<float> shared = floats(input.size()), shared_scores = floats(rows);

  Routing routing{kExperts, kChosen, rows % 2 == 0, send(scores), send_input(input, rows, half)};
  routing.rows = rows;
  routing.block_tokens = expert_block_tokens(rows * kChosen / kExperts);
  const int slots = routing.blocks() * routing.block_tokens;
  routing.gathered = store_.allocate_input(slots, kWidth, half);
  routing.choices = store_.allocate<ExpertChoice>(slots);
  routing.block_experts = store_.allocate<int>(slots);
  auto* outputs = store_.allocate<float>(static_cast<std::size_t>(slots) * kWidth);
  const Combination result{kWidth,
                           kChosen,
                           routing.choices,
                           outputs,
                           send(shared),
                           send(shared_scores),
                           store_.allocate<float>(input.size())};
  kernels_.route(device_, routing);
  multiply(device_, {.weights = stack,
                     .input = routing.gathered,
                     .tokens = slots,
                     .parts = {{0, kWidth, outputs}},
                     .experts = routing.block_experts,
                     .expert_tokens = routing.block_tokens});
  kernels_.combine(device_, result, rows);

  std::vector<float> expected(input.size()), product(kWidth);
  for (int row = 0; row < rows; ++row) {
    reference::Choice choices[kChosen];
    reference::route({.renormalise = routing.renormalise}, row_of(scores, row, kExperts), choices);
    for (const auto& [expert, weight] : choices) {
      reference::multiply(DataType::f32, std::as_bytes(row_of(weights, expert, std::size_t{kWidth} * kWidth)).data(),
                          {}, row_of(input, row, kWidth), product);
      reference::add_scaled(weight, product, row_of(expected, row, kWidth));
    }
    reference::add_scaled(reference::activate(Activation::sigmoid, shared_scores[row]), row_of(shared, row, kWidth),
                          row_of(expected, row, kWidth));
  }
  return close(fetch(result.output, expected.size()), expected, 2e-5);
}

bool Trials::draw() {
  constexpr int kVocabulary = 5003;
  const std::vector<Draw> draws{{0, 0}, {7, 0.8}};
  const std::vector<float> logits = floats(draws.size() * kVocabulary, 2);
  const Drawing job{send(logits), kVocabulary, send(draws), store_.allocate<Candidate>(draws.size() * kDrawParts)};
  kernels_.draw_candidates(device_, job, static_cast<int>(draws.size()));
  for (std::size_t row = 0; row < draws.size(); ++row) {
    Candidate best{-INFINITY, 0};
    for (Token token = 0; token < kVocabulary; ++token) {
      double score = logits[row * kVocabulary + token];
      if (draws[row].sharpness > 0) score = score * draws[row].sharpness + GumbelNoise(draws[row].key, token).value();
      if (score > best.score) best = {score, token};
    }
    const Candidate drawn = std::ranges::min(fetch(job.candidates + row * kDrawParts, kDrawParts), &Candidate::beats);
    if (drawn.token != best.token || drawn.score != best.score) return false;
  }
  return true;
}

}  // namespace assay::cuda
