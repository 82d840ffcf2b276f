// The SIMD kernels, as one table for each instruction set. Each gives the bits of its twin in reference/ops.h.
// None allocates, and none knows of threads: its caller gives every output one owner.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "backend/arithmetic.h"
#include "backend/cpu/panels.h"
#include "backend/reference/gradients.h"
#include "backend/reference/ops.h"
#include "program/batch.h"
#include "program/program.h"

namespace assay::cpu {

// A product reads its input in cells of one cache line: 16 floats, or 32 values rounded to 8 bits.
union alignas(64) InputCell {
  float floats[16];
  struct Rounded {
    std::int8_t codes[kInputBlock];
    // An integer sum that starts from the bits of `kRoundingShift` is also a float, so one multiply-add with `step`
    // and `unshift` converts and scales it. Packed codes are unsigned; these starts take their offset back out.
    float step;
    float unshift;
    float total;  // The sum of the codes, times the step: what a run's minimum multiplies.
    std::int32_t q8_start;
    std::int32_t q5_start;
    std::int32_t q4_start;
    std::int32_t q6_starts[2];  // For each half.
  } rounded;
  // x86 without VNNI adds two products of bytes in 16 bits, which holds them only if the unsigned factor has 7 bits. So
  // that factor is the input's magnitude, and an exclusive-or with `flips` gives the packed weight its sign: w, or
  // -w - 1 where the input is negative. `q8_start` then makes up for the ones.
  struct Split {
    std::uint8_t magnitudes[kInputBlock];
    std::uint8_t flips[kInputBlock];
  } split;
};

// The cells of this many tokens are interleaved, and share one pass over the weights. It is no power of two, so that
// the cells of a lone token do not all fall into a few cache sets.
inline constexpr std::size_t kTokenGroup = 24;

// A view of the input of a product.
struct PackedInput {
  InputCell* cells;
  std::size_t columns;
  bool rounded;  // For quantised weights.

  std::size_t cell_columns() const { return rounded ? kInputBlock : 16; }
  // A group's rounded cells are followed by room for as many split ones.
  std::size_t cells_per_token() const { return (columns + cell_columns() - 1) / cell_columns() * (rounded ? 2 : 1); }
  // From a rounded cell to its split one.
  static std::size_t split_offset(std::size_t columns) { return columns / kInputBlock * kTokenGroup; }
  std::size_t cells_for(std::size_t tokens) const {
    return (tokens + kTokenGroup - 1) / kTokenGroup * kTokenGroup * cells_per_token();
  }

  // The token's next cell is `kTokenGroup` further on.
  InputCell* cell(std::size_t token, std::size_t column) const {
    const std::size_t place = token / kTokenGroup * cells_per_token() + column / cell_columns();
    return cells + place * kTokenGroup + token % kTokenGroup;
  }
};

// Some panels of a matrix, times some tokens of one group.
struct Product {
  const PackedMatrix& weights;
  const float* bias;  // For the whole matrix, or null.
  std::size_t first_panel;
  std::size_t last_panel;
  const InputCell* input;  // The first cell of the group's first token.
  std::size_t tokens;
  float* output;  // For the first token and the first row of `first_panel`.
  std::size_t output_stride;
  bool cached = false;  // The panels have just been read, for other tokens. It changes only the order of work.
};

// One KV head of one layer, for one sequence. Within a page, the head has its keys as [channel][token], so that a
// vector's lanes are keys, and then its values as [token][channel]. In q8_0 those are the codes, and each half ends
// with its scales in the same order.
struct CachedHead {
  std::byte* base;  // Its place in page 0.
  std::size_t page_stride;
  const PageId* pages;
  DataType type;

  std::byte* page(std::size_t position) const { return base + pages[position / kPageTokens] * page_stride; }
};

inline constexpr std::size_t kMaxHeadWidth = 256;
inline constexpr std::size_t kMaxQueries = 96;
inline constexpr std::size_t kQueryGroup = 6;  // The queries that share each load of K and V.

// One head of one row.
struct Query {
  const float* input;
  float* output;
  std::size_t position;  // The last that it sees: its row's own, or in bidirectional attention its span's last.
};

// One thread's working memory for `attend`.
struct alignas(64) AttentionScratch {
  float queries[kMaxQueries][kMaxHeadWidth + 16];  // The padding spreads them over the cache's sets.
  float scores[kMaxQueries][kKeyTile];
  float sums[kMaxQueries * kMaxHeadWidth];
  float staged[kMaxHeadWidth * 64];  // Some keys or values of a tile, widened once for many queries.
};

// One head of a DeltaNet over some rows. How a matrix is laid out is the kernel's own affair.
struct Recurrence {
  static constexpr std::size_t kMostRows = 32, kMostKeyWidth = 128;

  const float* from;  // The matrix before the first row. It may be `to`.
  float* to;
  std::size_t key_width;  // These two are multiples of 16.
  std::size_t value_width;
  std::size_t rows;
  const float* queries;  // For each row, `key_width` floats.
  const float* keys;
  const float* values;  // For each row, `value_width` floats.
  const reference::DeltaRates* rates;
  float* output;
  std::size_t output_stride;
};

// Floats in rows, `stride` apart.
template <class Float>
struct Strided {
  Float* data;
  std::size_t stride;

  Float* operator[](std::size_t row) const { return data + row * stride; }
};

// output[i][r] = dot(matrix[r], input[picks[i]]) * scale. The output's rows are `rank` apart.
struct Narrowing {
  Strided<const float> matrix;
  std::size_t rank;
  std::size_t width;
  float scale;
  Strided<const float> input;
  std::span<const std::uint32_t> picks;
  float* output;
};

// output[i][j] += left[i][k * left_step] * right[k][j], with one fused multiply-add for each k in turn.
struct Accumulation {
  Strided<const float> left;
  std::size_t left_step;
  Strided<const float> right;
  Strided<float> output;
  std::size_t rows;
  std::size_t columns;
  std::size_t depth;
  bool from_zero = false;
  const std::uint32_t* picks = nullptr;  // If set, row i of the sums is `output[picks[i]]`.
};

using reference::SoftmaxSums;

struct Kernels {
  std::string_view isa;
  bool splits_input;    // Whether the products read split cells.
  bool reads_by_group;  // Whether they have code for `Layout::by_group` too.
  Layout layout;        // The one to pack weights in.

  // Stores `count` values of one token from `first_column` on, which starts a cell.
  void (*pack_input)(const PackedInput& input, std::size_t token, std::size_t first_column, const float* values,
                     std::size_t count);
  void (*multiply)(const Product& product);

  // These four may write over an input.
  void (*normalize)(const Norm& op, const float* input, float* output, std::size_t width);
  // `rotations` holds the cosines, then the sines.
  void (*rotate)(const Rope& op, const float* rotations, const float* input, float* output, std::size_t width);
  void (*add)(const float* left, const float* right, float* output, std::size_t width);
  // values = activation(gate) * values, or activation(values) when `gate` is null.
  void (*activate)(Activation activation, const float* gate, float* values, std::size_t width);
  // sum += weight * input
  void (*add_scaled)(float weight, const float* input, float* sum, std::size_t width);

  // output = silu(the sum of weights[tap * stride + i] * inputs[tap][i]), for a width that is a multiple of 16.
  void (*convolve)(const float* weights, std::size_t stride, const float* const* inputs, float* output,
                   std::size_t width);
  void (*recur)(const Recurrence& job);

  void (*store)(const CachedHead& head, std::size_t width, std::size_t position, const float* key, const float* value);
  // Up to `kMaxQueries` queries that share `head`, by ascending position.
  void (*attend)(const Attention& op, const CachedHead& head, std::span<const Query> queries,
                 AttentionScratch& scratch);

  // For adapters, and for the products of a backward pass.
  void (*narrow)(const Narrowing& job);
  void (*accumulate)(const Accumulation& job);

  // output[j][i] = input[i][j]
  void (*transpose)(Strided<const float> input, std::size_t rows, std::size_t columns, Strided<float> output);
  // Decodes all 32 rows of a panel, in the group that starts at `first_column`: 32 columns, or up to a multiple of 16.
  void (*unpack)(const PackedMatrix& weights, std::size_t panel, std::size_t first_column, Strided<float> output);

  // The twins of these four are in reference/gradients.h.
  SoftmaxSums (*softmax)(float scale, float weight, float* values, std::size_t width);
  void (*softmax_gradient)(float scale, const float* chances, float* gradient, std::size_t width);
  void (*norm_gradient)(const Norm& op, const float* input, const float* gradient, float* output, std::size_t width);
  void (*activation_gradient)(Activation activation, const reference::ActivationRows& rows, std::size_t width);
};

// Those that this CPU can run, the best first.
std::vector<Kernels> available_kernels();

}  // namespace assay::cpu
