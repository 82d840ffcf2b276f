// The kernels, each as a struct of arguments and a function that queues it. All pointers are the device's.
// The arithmetic of an output never depends on the other rows of a launch, or on how it is cut into blocks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "backend/cuda/device.h"
#include "backend/cuda/weight_forms.h"
#include "program/adapter.h"
#include "program/backend.h"

namespace assay::cuda {

// What tensor cores multiply: BF16 for BF16 weights, and F16 for all others. Sums are F32.
enum class Half { f16, bf16 };

constexpr Half half_for(DataType type) { return type == DataType::bf16 ? Half::bf16 : Half::f16; }

constexpr int divide_up(int count, int size) { return (count + size - 1) / size; }

// A tile is the units of 16 rows, one after another (weight_forms.h). Zeros fill the last tile and the last unit.
struct DeviceMatrix {
  DataType type;
  int tiles;
  int columns;
  std::byte* data;
  UnitLayout layout;

  constexpr int units() const { return divide_up(columns, kUnitColumns); }
  constexpr std::size_t tile_bytes() const { return layout.bytes_of(units()); }
  constexpr std::size_t bytes() const { return tile_bytes() * tiles; }
};

// Fills `matrix` from its `16 * tiles` rows, of `sent_row_bytes` each.
void pack_weights(Device& device, const DeviceMatrix& matrix, const std::byte* rows);

// The input of a product, as [unit][token][column]. The columns that fill the last unit are zero.
struct PackedInput {
  std::uint16_t* data;
  int units;
  int tokens;  // That it has room for.
  Half half;

  // Within a unit. Each of 8 tokens has its runs of 8 columns in another order, so that they fall into different banks.
  static constexpr int place(int token, int column) { return token * kUnitColumns + (column ^ token % 8 * 8); }

  constexpr std::uint16_t* at(int token, int column) const {
    return data + static_cast<std::size_t>(column / kUnitColumns) * tokens * kUnitColumns +
           place(token, column % kUnitColumns);
  }
  constexpr std::size_t bytes() const { return std::size_t{2} * tokens * units * kUnitColumns; }
};

// A copy of runs of bytes to shared memory. All are multiples of 16.
struct Lines {
  std::byte* to;
  int to_stride;
  const std::byte* from;
  std::size_t from_stride;
  int count;
  int bytes;
  bool read_once = false;  // Then they need not push anything else out of the cache.
};

inline constexpr int kMostParts = 3;

struct Product {
  DeviceMatrix weights;
  const float* bias;  // For each row of each tile, or null.
  PackedInput input;
  int tokens;

  // The matrix may be several stacked ones, each with its output of `rows` floats a token. An unused part has no rows.
  struct Part {
    int first_tile;
    int rows;
    float* output;
  } parts[kMostParts];

  // If `hidden.data` is set, the results go there instead, through the activation. A gated tile has 8 rows of the gate
  // and then the same 8 of the other matrix.
  PackedInput hidden;
  Activation activation;
  bool gated;

  // If set, `weights` is the first of a stack of matrices. Each run of `expert_tokens` takes the one that is named
  // here, or does nothing for -1.
  const int* experts = nullptr;
  int expert_tokens = 0;
};

// What one block computes. Every shape gives the same bits.
struct BlockShape {
  int kernel;  // Of `kWarpShapes`.
  int rows;
  int tokens;
};
std::vector<BlockShape> block_shapes(const DeviceFacts& facts, DataType type);

// Without a shape, takes the one that should be fastest.
void multiply(Device& device, const Product& product, std::optional<BlockShape> shape = std::nullopt);

// One row of a step.
struct RowFacts {
  Token token;
  int position;
  PageId page;             // The one that holds its position.
  PageId window_page = 0;  // The same in the window pool.

  // For recurrent layers.
  int span_start = 0;  // The first row of its span,
  StateId state = 0;   // and the state before that.
  StateId save = 0;    // As in `Batch::saves`.

  const LowRank* updates = nullptr;  // Its adapter's, by `WeightId`; or null.
};

// Adds each row's adapter to the outputs of a product. The adapter reads the product's own, rounded input.
struct Adaptation {
  PackedInput input;
  int columns;
  int count;
  struct Target {
    int weight;
    int width;
    float* output;
    int stride;  // From row to row.
  } targets[kMostParts];
  float* narrowed;  // Room for `kMostParts * kMostRank` floats a row.

  // If `hidden.data` is set, the results also go there, through the activation. Two targets are then the gate and the
  // other matrix, with their outputs interleaved as the rows of a gated tile are.
  PackedInput hidden;
  Activation activation;
  const RowFacts* rows;
};
void adapt(Device& device, const Adaptation& job, int rows);

struct Lookup {
  DeviceMatrix tokens;
  DeviceMatrix positions;  // With null data for none.
  const RowFacts* rows;
  float* output;
  const float* bias = nullptr;
  float scale = 1;
};
void look_up(Device& device, const Lookup& lookup, int rows);

inline constexpr int kMostNormWidth = 16384;

// output = norm(left + right). The width is a multiple of 8.
struct Normalization {
  int width;
  const float* left;
  const float* right;  // Or null.
  float* sum;          // Takes left + right, unless it is null. It may be either of them.
  const int* picks;    // Row i of the output comes from row picks[i]; null for row i.
  NormKind kind;
  float epsilon;
  const float* scale;
  const float* bias;           // Or null.
  PackedInput output;          // With null data for none.
  float* unrounded = nullptr;  // Also takes the output, unless it is null. Without `picks`, it may be any of the three.
};
void normalize(Device& device, const Normalization& job, int rows);

// For each row, the cosines of its position times each frequency, then the sines.
struct Rotations {
  const float* frequencies;
  int pairs;
  const RowFacts* rows;
  float* table;
  float magnitude = 1;
};
void tabulate(Device& device, const Rotations& job, int rows);

inline constexpr int kMostHeadWidth = 256;

// 32 channels of a page's keys or values in Q8_0. Threads that take a token each read side by side.
struct alignas(16) CacheBlock {
  std::uint8_t codes[2][kPageTokens][16];  // Plus 128.
  std::uint16_t scales[kPageTokens];
};
static_assert(sizeof(CacheBlock) == kPageTokens * info(DataType::q8_0).block_bytes);

// One layer's attention. The cache is [page][KV head][K, V], each as F16 [token][channel] or as `CacheBlock`s.
struct AttentionLayer {
  int heads;
  int kv_heads;
  int width;
  int window;
  float scale;
  std::uint16_t* queries;  // F16, as [row][head][channel].
  std::uint16_t* cache;
  bool quantized = false;
  bool bidirectional = false;
  bool in_window_pool = false;

  constexpr std::uint16_t* key(PageId page, int kv_head, int position) const {
    return cache +
           ((static_cast<std::size_t>(page) * kv_heads + kv_head) * 2 * kPageTokens + position % kPageTokens) * width;
  }
  constexpr int value_offset() const { return static_cast<int>(kPageTokens) * width; }

  // `side` is 0 for keys and 1 for values. The width is a multiple of 32.
  constexpr CacheBlock* blocks(PageId page, int kv_head, int side) const {
    // NOLINTNEXTLINE(bugprone-casting-through-void): kernels may call only constexpr host functions.
    return static_cast<CacheBlock*>(static_cast<void*>(cache)) +
           ((static_cast<std::size_t>(page) * kv_heads + kv_head) * 2 + side) * (width / 32);
  }
};

// Normalises and rotates each head of Q and K, then stores Q for `attend`, and K and V in the cache.
struct HeadPreparation {
  struct Source {
    const float* values;
    const float* norm_scale;  // Or null.
    float epsilon;
    const float* rotations;
    int pairs;      // 0 for no RoPE.
    float* tapped;  // Also takes the result, before it is rounded; or null.
  } query, key;
  const float* values;
  AttentionLayer layer;
  const RowFacts* rows;
};
void prepare_heads(Device& device, const HeadPreparation& job, int rows);

// Attention takes the softmax of each tile of keys by itself, and merges the tiles in ascending order. Tiles lie at
// absolute positions. One block may walk them all, or one block take each and leave the merging to a second kernel.
inline constexpr int kKeyTile = 128;
inline constexpr int kBlockQueries = 64;

// One block's work, for each KV head. Query i of a span is head i % group of the KV head's group, in row i / group.
struct AttentionItem {
  int first_row;       // Of the span.
  int first_position;  // Of that row.
  int first_page;      // Of its page table.
  int first_query;
  int queries;        // 0 for an item that only fills the grid.
  int tile;           // The one tile to take, or -1 for all.
  int span_rows = 0;  // What a bidirectional layer's queries see.
};

struct AttentionJob {
  AttentionLayer layer;
  const AttentionItem* items;
  const PageId* pages;
  PackedInput output;

  // When each item takes one tile of one row: room for `heads * partial_floats(width)` floats an item, and for each
  // row its first item, which those of its other tiles follow. Otherwise null.
  float* partials;
  const int* first_items;

  bool may_use_warpgroups = true;  // Either way gives the same bits.
};
constexpr int partial_floats(int width) { return width + 4; }
void attend(Device& device, const AttentionJob& job, int items, int rows);

// output = activation(gate) * values, with an RMS norm on each head of the values first if there is a scale.
struct Gating {
  int heads;
  int width;            // Of a head.
  const float* values;  // Null for those that `output` holds.
  const float* norm_scale;
  float epsilon;
  const float* gate;
  Activation activation;
  PackedInput output;
};
void gate_heads(Device& device, const Gating& job, int rows);

inline constexpr int kMostDeltaKeyWidth = 128;

// One DeltaNet layer, as program/ops.h states it. A state is the history, and then each matrix as [value][key].
struct DeltaJob {
  int key_heads;
  int value_heads;
  int key_width;
  int value_width;
  bool tiled;
  const float* convolution;
  const float* decay_rates;
  const float* decay_biases;
  const float* mixed;
  const float* decay;
  const float* strength;
  float* output;
  float* heads;  // Room for `row_floats` a row.
  float* states;
  const RowFacts* rows = nullptr;
  int row_count = 0;
  const int* span_starts = nullptr;  // Each span's first row, and then `row_count`.
  int spans = 0;

  static constexpr int kGateFloats = 4;
  constexpr int channels() const { return 2 * key_heads * key_width + value_heads * value_width; }
  constexpr int row_floats() const { return channels() + kGateFloats * value_heads; }
  constexpr int history_floats() const { return (static_cast<int>(DeltaNet::kTaps) - 1) * channels(); }
  constexpr float* state(StateId slot) const {
    return states + static_cast<std::size_t>(slot) * (history_floats() + value_heads * key_width * value_width);
  }
};
void recur(Device& device, const DeltaJob& job);

inline constexpr int kMostExperts = 1024;

struct ExpertChoice {
  int expert;
  float weight;
  int slot;  // Its token among those of the experts' products.
};

// Chooses each row's experts, and copies the row once for each. An expert's copies fill blocks of tokens of their own.
struct Routing {
  int experts;
  int chosen;
  bool renormalise;
  const float* scores;
  PackedInput input;
  PackedInput gathered;
  ExpertChoice* choices;  // `chosen` for each row.
  int* block_experts;     // As `Product::experts`.
  int rows = 0;
  int block_tokens = 0;

  // Enough for any choices.
  constexpr int blocks() const {
    const int all = rows * chosen, busy = all < experts ? all : experts;
    return busy + (all - busy) / block_tokens;
  }
};
void route(Device& device, const Routing& job);

// The tokens of a block of an experts' product, by those that an expert gets on average.
constexpr int expert_block_tokens(int tokens) {
  return tokens <= 4 ? 8 : tokens <= 10 ? 16 : tokens <= 24 ? 32 : tokens <= 192 ? 64 : 128;
}

// The weighted sum of each row's experts.
struct Combination {
  int width;
  int chosen;
  const ExpertChoice* choices;
  const float* outputs;  // By slot.
  const float* shared;   // By row, or null.
  const float* shared_scores;
  float* output;
};
void combine(Device& device, const Combination& job, int rows);

// Each row of logits is searched in this many parts, and the host takes the best of their winners.
inline constexpr int kDrawParts = 32;

struct Candidate {
  double score;  // NaN if a logit is not finite.
  Token token;

  constexpr bool beats(const Candidate& other) const {
    return score != score || score > other.score || (score == other.score && token < other.token);
  }
};

struct Drawing {
  const float* logits;
  int vocabulary;
  const Draw* draws;
  Candidate* candidates;
};
void draw_candidates(Device& device, const Drawing& job, int rows);

}  // namespace assay::cuda
