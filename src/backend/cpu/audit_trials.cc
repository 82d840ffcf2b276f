#include "backend/cpu/audit_trials.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <numeric>

#include "backend/cpu/delta_net.h"
#include "backend/reference/ops.h"
#include "base/page_buffer.h"
#include "program/portable_math.h"

namespace assay::cpu {
namespace {

// Lies around outputs, where a kernel must leave it.
constexpr float kUntouched = 42;

bool same_bits(FloatSpan actual, FloatSpan expected) {
  return std::ranges::equal(actual, expected, [](float a, float b) {
    return !std::isnan(a) && std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b);
  });
}

// A matrix both as a file stores it and in panels.
struct Weights {
  Weights(const Matrix& source, Layout layout) : stored(source.bytes()), packed(source, layout), memory(packed.bytes) {
    source.read_rows(0, source.rows(), stored.data());
    packed.data = memory.data();
    packed.pack(source, 0, packed.panels());
  }

  std::vector<std::byte> stored;
  PackedMatrix packed;
  PageBuffer memory;
};

// The cells of a product's input. Those of absent tokens are zero.
struct Cells {
  Cells(bool rounded, std::size_t tokens, std::size_t columns)
      : view{nullptr, columns, rounded}, cells(view.cells_for(tokens)) {
    view.cells = cells.data();
  }

  PackedInput view;
  std::vector<InputCell> cells;
};

void round_plainly(FloatSpan values, InputCell::Rounded& block) {
  std::uint32_t largest = 0;
  for (const float x : values) largest = std::max(largest, std::bit_cast<std::uint32_t>(std::fabs(x)));
  block.step = input_step(largest);
  block.unshift = -kRoundingShift * block.step;
  block.q8_start = block.q5_start = block.q4_start = block.q6_starts[0] = block.q6_starts[1] =
      std::bit_cast<std::int32_t>(kRoundingShift);
  for (std::size_t i = 0; i < kInputBlock; ++i) {
    const int code = block.step > 0 ? static_cast<int>(std::nearbyint(values[i] * (1 / block.step))) : 0;
    block.codes[i] = static_cast<std::int8_t>(code);
    block.q8_start -= 128 * code;
    block.q5_start -= 16 * code;
    block.q4_start -= 8 * code;
    block.q6_starts[i / 16] -= 32 * code;
  }
  block.total = static_cast<float>(std::accumulate(block.codes, block.codes + kInputBlock, 0)) * block.step;
}

void split_plainly(InputCell::Rounded& block, InputCell::Split& split) {
  block.q8_start = std::bit_cast<std::int32_t>(kRoundingShift);
  for (std::size_t i = 0; i < kInputBlock; ++i) {
    split.magnitudes[i] = static_cast<std::uint8_t>(std::abs(block.codes[i]));
    split.flips[i] = block.codes[i] < 0 ? 0x7F : 0x80;
    if (block.codes[i] < 0) block.q8_start += split.magnitudes[i];
  }
}

void pack_plainly(const Kernels& kernels, const PackedInput& view, FloatSpan input) {
  for (std::size_t token = 0; token < input.size() / view.columns; ++token) {
    for (std::size_t column = 0; column < view.columns; column += view.cell_columns()) {
      const FloatSpan values =
          input.subspan(token * view.columns + column, std::min(view.cell_columns(), view.columns - column));
      InputCell& cell = *view.cell(token, column);
      if (view.rounded) {
        round_plainly(values, cell.rounded);
        if (kernels.splits_input) split_plainly(cell.rounded, (&cell)[PackedInput::split_offset(view.columns)].split);
      } else {
        std::ranges::fill(cell.floats, -0.0F);
        std::ranges::copy(values, cell.floats);
      }
    }
  }
}

// `run(input, output)` is a kernel that may write over its input.
template <class Run>
bool row_agrees(FloatSpan input, std::vector<float> expected, const Run& run) {
  expected.resize(input.size() + kSumLanes, kUntouched);
  std::vector<float> apart(expected.size(), kUntouched), in_place = apart;
  std::ranges::copy(input, in_place.begin());
  run(input.data(), apart.data());
  run(in_place.data(), in_place.data());
  return same_bits(apart, expected) && same_bits(in_place, expected);
}

// One head's pages, in descending order, full of NaNs until they are written.
struct Pages {
  explicit Pages(const History& history) : table(pages_for(history.length())) {
    const std::size_t page_bytes = 2 * kPageTokens * bytes_for(history.type, history.width);
    std::iota(table.rbegin(), table.rend(), 0);
    memory.assign(table.size() * page_bytes, std::byte{0xFF});
    head = {memory.data(), page_bytes, table.data(), history.type};
  }

  std::vector<PageId> table;
  std::vector<std::byte> memory;
  CachedHead head{};
};

// Writes one row, as a file would store it, into half a page.
void place_row(DataType type, FloatSpan row, std::byte* half, std::size_t token, bool by_channel) {
  std::vector<std::byte> stored(bytes_for(type, row.size()));
  encode(type, row, stored.data());
  // Puts the i-th of a token's `count` items of `size` bytes into the array at `items`.
  const auto put = [&](std::byte* items, std::size_t count, std::size_t size, std::size_t i, std::size_t from) {
    std::memcpy(items + (by_channel ? i * kPageTokens + token : token * count + i) * size, &stored[from], size);
  };
  const auto [name, block_values, block_bytes] = info(type);
  const std::size_t width = row.size(), blocks = width / block_values;
  for (std::size_t block = 0; block < blocks; ++block) {
    if (!is_quantized(type)) {
      put(half, width, block_bytes, block, block * block_bytes);
      continue;
    }
    put(half + kPageTokens * width, blocks, 2, block, block * block_bytes);
    for (std::size_t i = 0; i < block_values; ++i)
      put(half, width, 1, block * block_values + i, block * block_bytes + 2 + i);
  }
}

void store_plainly(const CachedHead& head, const History& history) {
  const std::size_t width = history.width, half = kPageTokens * bytes_for(history.type, width);
  for (std::size_t position = 0; position < history.length(); ++position) {
    std::byte* page = head.page(position);
    place_row(history.type, history.keys.subspan(position * width, width), page, position % kPageTokens, true);
    place_row(history.type, history.values.subspan(position * width, width), page + half, position % kPageTokens,
              false);
  }
}

std::vector<float> as_cached(DataType type, FloatSpan values) {
  std::vector<float> cached(values.begin(), values.end());
  reference::round_for_cache(type, cached);
  return cached;
}

}  // namespace

bool packing_agrees(const Kernels& kernels, const Matrix& weights) {
  const Weights both(weights, kernels.layout);
  std::vector<float> actual(weights.columns()), expected(weights.columns());
  for (std::size_t row = 0; row < weights.rows(); ++row) {
    both.packed.decode_row(row, actual);
    decode(weights.type(), &both.stored[row * weights.row_bytes()], expected);
    if (!same_bits(actual, expected)) return false;
  }
  return true;
}

bool input_agrees(const Kernels& kernels, bool rounded, FloatSpan input, std::size_t columns) {
  const std::size_t tokens = input.size() / columns;
  const Cells actual(rounded, tokens, columns), expected(rounded, tokens, columns);
  pack_plainly(kernels, expected.view, input);
  for (std::size_t token = 0; token < tokens; ++token) {
    // An MLP packs a row in pieces.
    const std::size_t cut = token % 2 == 1 && columns > kPanelRows ? kPanelRows : columns;
    const float* row = &input[token * columns];
    kernels.pack_input(actual.view, token, 0, row, cut);
    if (cut < columns) kernels.pack_input(actual.view, token, cut, row + cut, columns - cut);
  }
  return std::ranges::equal(std::as_bytes(std::span(actual.cells)), std::as_bytes(std::span(expected.cells)));
}

bool product_agrees(const Kernels& kernels, const Matrix& weights, FloatSpan bias, FloatSpan input) {
  const Weights both(weights, kernels.layout);
  const std::size_t rows = weights.rows(), columns = weights.columns(), stride = rows + 1;
  const std::size_t all_tokens = input.size() / columns, panels = both.packed.panels();
  const Cells cells(is_quantized(weights.type()), all_tokens, columns);
  pack_plainly(kernels, cells.view, input);

  std::vector<float> expected((all_tokens + 1) * stride, kUntouched), actual;
  for (std::size_t tokens = 1; tokens <= all_tokens; ++tokens) {
    reference::multiply(weights.type(), both.stored.data(), bias, input.subspan((tokens - 1) * columns, columns),
                        {&expected[(tokens - 1) * stride], rows});
    actual.assign(expected.size(), kUntouched);
    // As two threads would share it.
    for (const auto& [first, last] : {std::pair{panels / 2, panels}, {0, panels / 2}}) {
      if (first == last) continue;
      kernels.multiply({both.packed, bias.empty() ? nullptr : bias.data(), first, last, cells.view.cells, tokens,
                        &actual[first * kPanelRows], stride, /*cached=*/(first == 0) == (tokens % 2 == 0)});
    }
    if (!same_bits(actual, expected)) return false;
  }
  return true;
}

bool norm_agrees(const Kernels& kernels, const Norm& op, FloatSpan input) {
  std::vector<float> expected(input.size());
  reference::normalize(op, input, expected);
  return row_agrees(input, expected,
                    [&](const float* from, float* to) { kernels.normalize(op, from, to, input.size()); });
}

bool rope_agrees(const Kernels& kernels, const Rope& op, std::size_t position, FloatSpan input) {
  const std::size_t pairs = op.frequencies.size();
  std::vector<float> rotations(2 * pairs), expected(input.size());
  for (std::size_t i = 0; i < pairs; ++i) {
    const Rotation rotation = reference::rotation_of(op, position, i);
    rotations[i] = rotation.cosine;
    rotations[pairs + i] = rotation.sine;
  }
  reference::rotate(op, position, input, expected);
  return row_agrees(input, expected, [&](const float* from, float* to) {
    kernels.rotate(op, rotations.data(), from, to, input.size());
  });
}

bool add_agrees(const Kernels& kernels, FloatSpan left, FloatSpan right) {
  std::vector<float> expected(left.size());
  for (std::size_t i = 0; i < left.size(); ++i) expected[i] = left[i] + right[i];
  return row_agrees(left, expected,
                    [&](const float* from, float* to) { kernels.add(from, right.data(), to, left.size()); });
}

bool add_scaled_agrees(const Kernels& kernels, float weight, FloatSpan input, FloatSpan sum) {
  std::vector<float> actual(sum.begin(), sum.end());
  actual.resize(sum.size() + kSumLanes, kUntouched);
  std::vector<float> expected = actual;
  reference::add_scaled(weight, input, std::span(expected).first(sum.size()));
  kernels.add_scaled(weight, input.data(), actual.data(), sum.size());
  return same_bits(actual, expected);
}

bool delta_rule_agrees(const Kernels& kernels, const auditing::DeltaTrial& trial) {
  const DeltaNet& op = trial.op;
  std::vector<float> states(2 * op.state_floats(), NAN), actual(trial.expected.size(), NAN);
  const DeltaLayer layer{
      op,           states.data(), op.state_floats(), trial.mixed.data(), trial.decay.data(), trial.strength.data(),
      actual.data()};
  Batch batch;
  batch.add_span(std::vector<Token>(trial.rows), 0, std::vector<PageId>(pages_for(trial.rows)));
  batch.saves[1] = batch.saves[2] = 1;
  for (std::size_t item = 0; item < delta_items(op, batch); ++item) recur_item(kernels, layer, batch, item);
  return same_bits(actual, trial.expected);
}

bool activation_agrees(const Kernels& kernels, Activation activation, FloatSpan gate, FloatSpan values) {
  std::vector<float> actual(values.size() + kSumLanes, kUntouched), expected = actual;
  for (std::size_t i = 0; i < values.size(); ++i) {
    actual[i] = values[i];
    expected[i] = gate.empty() ? reference::activate(activation, values[i])
                               : reference::activate(activation, gate[i]) * values[i];
  }
  kernels.activate(activation, gate.empty() ? nullptr : gate.data(), actual.data(), values.size());
  return same_bits(actual, expected);
}

bool update_agrees(const Kernels& kernels, const LowRank& update, std::size_t rows, FloatSpan inputs,
                   FloatSpan outputs) {
  const std::size_t columns = inputs.size() / rows, width = outputs.size() / rows;
  std::vector<float> expected(outputs.begin(), outputs.end()), actual, narrowed(rows * update.rank);
  std::vector<std::uint32_t> picks;
  for (std::size_t row = rows; row-- > 0;) {
    reference::add_update(update, inputs.subspan(row * columns, columns), {&expected[row * width], width});
    picks.push_back(row);
    actual.assign(outputs.begin(), outputs.end());
    kernels.narrow(
        {{update.down, columns}, update.rank, columns, update.scale, {inputs.data(), columns}, picks, narrowed.data()});
    kernels.accumulate({{narrowed.data(), update.rank},
                        1,
                        {update.up, update.up_stride},
                        {actual.data(), width},
                        picks.size(),
                        width,
                        update.rank,
                        false,
                        picks.data()});
    if (!same_bits(actual, expected)) return false;
  }
  return true;
}

bool unpacking_agrees(const Kernels& kernels, const Matrix& weights) {
  const Weights both(weights, kernels.layout);
  const std::size_t stride = weights.columns() + kInputBlock;
  std::vector<float> actual(both.packed.panels() * kPanelRows * stride), expected(weights.columns());
  for (std::size_t row = 0; row < weights.rows(); ++row) {
    for (std::size_t column = 0; row % kPanelRows == 0 && column < weights.columns(); column += kInputBlock)
      kernels.unpack(both.packed, row / kPanelRows, column, {&actual[row * stride + column], stride});
    decode(weights.type(), &both.stored[row * weights.row_bytes()], expected);
    if (!same_bits({&actual[row * stride], expected.size()}, expected)) return false;
  }
  return true;
}

bool transposed_product_agrees(const Kernels& kernels, FloatSpan matrix, std::size_t columns) {
  const std::size_t rows = matrix.size() / columns;
  std::vector<float> expected(columns * columns), turned(matrix.size());
  for (std::size_t i = 0; i < matrix.size(); ++i) {
    reference::add_scaled(matrix[i], matrix.subspan(i - i % columns, columns),
                          {&expected[i % columns * columns], columns});
  }
  expected.push_back(kUntouched);
  const Strided<const float> input{matrix.data(), columns};
  kernels.transpose(input, rows, columns, {turned.data(), rows});
  std::vector<float> direct(expected.size(), kUntouched), strided = direct;
  kernels.accumulate({{turned.data(), rows}, 1, input, {direct.data(), columns}, columns, columns, rows, true});
  kernels.accumulate({{matrix.data(), 1}, columns, input, {strided.data(), columns}, columns, columns, rows, true});
  return same_bits(direct, expected) && same_bits(strided, expected);
}

bool softmax_gradient_agrees(const Kernels& kernels, FloatSpan scores, FloatSpan gradient) {
  constexpr float kScale = 0.7F, kWeight = 0.3F;
  std::vector<float> chances(scores.begin(), scores.end()), expected(gradient.begin(), gradient.end());
  const SoftmaxSums sums = reference::softmax(kScale, kWeight, chances);
  reference::softmax_gradient(kScale, chances, expected);
  SoftmaxSums found{};
  const auto run_softmax = [&](const float* from, float* to) {
    std::memmove(to, from, scores.size_bytes());
    found = kernels.softmax(kScale, kWeight, to, scores.size());
  };
  const auto run_gradient = [&](const float* from, float* to) {
    std::memmove(to, from, scores.size_bytes());
    kernels.softmax_gradient(kScale, chances.data(), to, scores.size());
  };
  return row_agrees(scores, chances, run_softmax) && found.peak == sums.peak && found.total == sums.total &&
         row_agrees(gradient, expected, run_gradient);
}

bool norm_gradient_agrees(const Kernels& kernels, const Norm& op, FloatSpan input, FloatSpan gradient) {
  std::vector<float> expected(input.size());
  reference::norm_gradient(op, input, gradient, expected);
  return row_agrees(gradient, expected, [&](const float* from, float* to) {
    kernels.norm_gradient(op, input.data(), from, to, input.size());
  });
}

bool activation_gradient_agrees(const Kernels& kernels, Activation activation, FloatSpan input, FloatSpan gradient,
                                FloatSpan factor) {
  const std::size_t room = input.size() + kSumLanes;
  std::vector<float> actual(2 * room, kUntouched), expected = actual;
  const auto into = [&](std::vector<float>& results) {
    return reference::ActivationRows{input.data(), gradient.data(), results.data(),
                                     factor.empty() ? nullptr : factor.data(), &results[room]};
  };
  reference::activation_gradient(activation, into(expected), input.size());
  kernels.activation_gradient(activation, into(actual), input.size());
  return same_bits(actual, expected);
}

bool store_agrees(const Kernels& kernels, const History& history) {
  const Pages actual(history), expected(history);
  store_plainly(expected.head, history);
  for (std::size_t position = 0, width = history.width; position < history.length(); ++position) {
    kernels.store(actual.head, width, position, &history.keys[position * width], &history.values[position * width]);
  }
  return actual.memory == expected.memory;
}

bool attention_agrees(const Kernels& kernels, const Attention& op, const History& history, FloatSpan queries) {
  const std::size_t width = history.width, count = queries.size() / width, group = op.heads / op.kv_heads;
  const std::vector<float> keys = as_cached(history.type, history.keys);
  const std::vector<float> values = as_cached(history.type, history.values);
  std::vector<reference::CachedRow> rows(history.length());
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = {&keys[i * width], &values[i * width]};

  Attention one_head = op;
  one_head.heads = one_head.kv_heads = 1;
  std::vector<float> expected(queries.size() + kSumLanes, kUntouched), actual(expected.size());
  std::vector<Query> all(count);
  for (std::size_t q = 0; q < count; ++q) {
    all[q] = {&queries[q * width], &actual[q * width],
              rows.size() - 1 - (op.bidirectional ? 0 : (count - 1 - q) / group)};
    reference::attend(one_head, {all[q].input, width}, std::span(rows).first(all[q].position + 1),
                      {&expected[q * width], width});
  }

  const Pages pages(history);
  store_plainly(pages.head, history);
  const auto scratch = std::make_unique<AttentionScratch>();
  for (std::size_t some = count; some > 0; some = std::min(some - 1, kQueryGroup)) {
    std::fill_n(expected.begin(), (count - some) * width, kUntouched);
    std::ranges::fill(actual, kUntouched);
    kernels.attend(op, pages.head, std::span(all).last(some), *scratch);
    if (!same_bits(actual, expected)) return false;
  }
  return true;
}

}  // namespace assay::cpu
