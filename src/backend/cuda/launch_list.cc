#include "backend/cuda/launch_list.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace assay::cuda {
namespace {

int as_int(std::size_t size) { return static_cast<int>(size); }

// The most that any layer needs for one row.
struct AttentionRoom {
  std::size_t query_halves = 0;
  std::size_t partial_floats = 0;
};

AttentionRoom attention_room(const Program& program) {
  AttentionRoom room;
  for (const Op& op : program.ops) {
    if (const auto* each = std::get_if<Attention>(&op)) {
      room.query_halves = std::max(room.query_halves, each->heads * each->head_width);
      room.partial_floats = std::max(room.partial_floats, each->heads * partial_floats(as_int(each->head_width)));
    }
  }
  return room;
}

std::size_t delta_row_floats(const DeltaNet& op) { return op.channels() + DeltaJob::kGateFloats * op.value_heads; }

// The same norm, of the sum that `job` has stored.
Normalization from_stored_sum(Normalization job) {
  job.left = std::exchange(job.sum, nullptr);
  job.right = nullptr;
  return job;
}

}  // namespace

std::size_t result_floats(const Program& program, const Capacity& capacity) {
  return program.pooling ? capacity.rows * program.hidden_width() : capacity.logit_rows * program.vocabulary();
}

std::size_t working_bytes(const Program& program, const Capacity& capacity) {
  std::size_t columns = 0, block_bytes = 0, uploads = program.weights.size();
  for (const Matrix& weight : program.weights) columns = std::max(columns, weight.columns());
  for (const Op& op : program.ops) {
    if (const auto* recurrence = std::get_if<DeltaNet>(&op)) {
      block_bytes = std::max(block_bytes, 4 * capacity.rows * delta_row_floats(*recurrence));
    } else if (const auto* experts = std::get_if<Experts>(&op)) {
      const std::size_t spare = 4 * capacity.rows * (experts->experts.size() + program.hidden_width() + 1);
      block_bytes = std::max(block_bytes, spare + ExpertLauncher::working_bytes(program, *experts, capacity.rows));
      uploads -= 3 * experts->experts.size() - 2;
    }
  }
  const AttentionRoom room = attention_room(program);
  const std::size_t for_adapters = program.modules.empty() ? 0 : kMostParts * kMostRank + 2 * (columns + kTileRows);
  const std::size_t row_bytes =
      4 * (lay_out_values(program).floats_per_row + for_adapters) + 2 * (3 * columns + room.query_halves);
  // The buffers of the upload, the graphs and the allocator's rounding.
  const std::size_t slack = (128 << 20) + (uploads << 20) + program.weight_bytes() / 100;
  // A model has at most two kinds of block with room of their own.
  return capacity.rows * row_bytes + 2 * block_bytes + 4 * room.partial_floats * kMostSplitItems +
         4 * result_floats(program, capacity) + slack;
}

LaunchList::LaunchList(Device& device, const Program& program, const Fusion& fusion, const Capacity& capacity,
                       Taps taps, const LoadHooks& hooks)
    : device_(device),
      store_(device,
             [&](const Matrix& matrix, std::size_t rows) { hooks.on_rows(&matrix - program.weights.data(), rows); }),
      taps_(device, program, std::move(taps), capacity.rows),
      program_(program),
      capacity_(capacity),
      layout_(lay_out_values(program)),
      values_(store_.allocate<float>(layout_.floats_per_row * capacity.rows)),
      experts_(device, store_, capacity.rows) {
  const AttentionRoom room = attention_room(program);
  queries_ = store_.allocate<std::uint16_t>(room.query_halves * capacity.rows);
  partials_ = store_.allocate<float>(room.partial_floats * most_split_items(capacity));
  for (const auto& stage : fusion.stages) std::visit([&](const auto& each) { compile(each); }, stage);
  compile_head(fusion.head_input);
  store_.finish();
  taps_.finish();
  hooks.on_loaded();
}

void LaunchList::queue_step(const StepView& step) {
  for (const auto& launch : launches_) launch(step);
}

const float* LaunchList::queue_hidden(const StepView& step, int first, int count) const {
  Normalization norm = head_norm_;
  norm.picks = step.output_rows + first;
  normalize(device_, norm, count);
  return norm.unrounded;
}

const float* LaunchList::queue_head(const StepView& step, int first, int count) const {
  queue_hidden(step, first, count);
  Product product = head_;
  product.tokens = count;
  multiply(device_, product);
  return head_.parts[0].output;
}

float* LaunchList::floats_of(ValueId id) const { return values_ + layout_.offsets[id] * capacity_.rows; }

float* LaunchList::spare_floats(Role role, std::size_t width) {
  float*& floats = spare_[{role, width}];
  if (floats == nullptr) floats = store_.allocate<float>(width * capacity_.rows);
  return floats;
}

// Each width has a buffer of its own, so that the zeros after its last column stay.
PackedInput LaunchList::input_for(Role role, WeightId reader) {
  const Matrix& weights = program_.weights[reader];
  const auto [entry, is_new] = inputs_.try_emplace({role, weights.columns(), half_for(weights.type())});
  if (is_new)
    entry->second = store_.allocate_input(as_int(capacity_.rows), as_int(weights.columns()), half_for(weights.type()));
  return entry->second;
}

DeviceMatrix LaunchList::table(WeightId id) {
  if (!tables_.contains(id)) tables_[id] = store_.upload(groups_of(program_.weights[id]));
  return tables_[id];
}

Normalization LaunchList::normalization(const NormedInput& input, const PackedInput& output) {
  const auto [add, norm, is_read_again] = input;
  return {.width = as_int(norm->scale.size()),
          .left = floats_of(add != nullptr ? add->left : norm->input),
          .right = add != nullptr ? floats_of(add->right) : nullptr,
          .sum = add != nullptr ? floats_of(add->output) : nullptr,
          .kind = norm->kind,
          .epsilon = norm->epsilon,
          .scale = store_.upload(norm->scale),
          .bias = store_.upload(norm->bias),
          .output = output,
          .unrounded = is_read_again ? floats_of(norm->output) : nullptr};
}

void LaunchList::add_visits(const std::vector<HeldValue>& values) {
  for (auto& visit : taps_.take(values)) {
    launches_.emplace_back([each = std::move(visit)](const StepView& step) { each(step.shape.rows); });
  }
}

void LaunchList::add_launch(const Normalization& job) {
  launches_.emplace_back([this, job](const StepView& step) { normalize(device_, job, step.shape.rows); });
}

PackedInput LaunchList::add_norm(const NormedInput& input, WeightId reader) {
  const Normalization job = normalization(input, input_for(Role::normed, reader));
  const Tap* tap = input.add != nullptr ? taps_.find(input.add->output) : nullptr;
  Normalization first = job;
  if (tap != nullptr) first.unrounded = nullptr;  // It may lie where the sum does.
  add_launch(first);
  if (tap != nullptr) {
    add_visits({{tap->value, job.sum}});
    if (tap->replaces || input.is_read_again) add_launch(from_stored_sum(job));
  }
  return job.output;
}

void LaunchList::compile_head(const NormedInput& input) {
  head_ = {.weights = table(program_.head.weight), .input = input_for(Role::normed, program_.head.weight)};
  head_norm_ = normalization(input, head_.input);
  if (program_.pooling) {
    head_norm_.unrounded = store_.allocate<float>(result_floats(program_, capacity_));
  } else {
    head_.parts[0] = {0, as_int(program_.vocabulary()), store_.allocate<float>(result_floats(program_, capacity_))};
  }
  if (input.add != nullptr && taps_.find(input.add->output) != nullptr) {
    // The head takes only the output rows, and a tap needs them all.
    add_launch(head_norm_);
    add_visits({{input.add->output, head_norm_.sum}});
    head_norm_ = from_stored_sum(head_norm_);
  }
  head_norm_.sum = nullptr;  // It would overwrite its own input, and a row may be asked for twice.
}

Product LaunchList::stack(std::span<const RowGroup> groups, const std::map<const Matrix*, const Affine*>& maps,
                          const PackedInput& input) {
  std::vector<float> bias;
  if (std::ranges::any_of(maps, [](const auto& entry) { return !entry.second->bias.empty(); })) {
    for (const RowGroup& group : groups) {
      const std::vector<float>& own = maps.at(group.matrix)->bias;
      for (std::size_t row = group.first_row; row < group.first_row + kTileRows / 2; ++row) {
        bias.push_back(row < own.size() ? own[row] : 0);
      }
    }
  }
  return {.weights = store_.upload(groups), .bias = store_.upload(bias), .input = input};
}

void LaunchList::add_product(const Product& product, const Product& adapted, const Adaptation& updates) {
  launches_.emplace_back([this, product, adapted, updates](const StepView& step) {
    const bool adapts = step.shape.adapted && updates.count > 0;
    Product job = adapts ? adapted : product;
    job.tokens = step.shape.rows;
    multiply(device_, job);
    if (!adapts) return;
    Adaptation addition = updates;
    addition.rows = step.rows;
    adapt(device_, addition, step.shape.rows);
  });
}

// For the product's parts, in their order.
Adaptation LaunchList::updates_of(std::span<const WeightId> weights, const Product& product) {
  if (program_.modules.empty()) return {};
  Adaptation job{.input = product.input,
                 .columns = product.weights.columns,
                 .narrowed = spare_floats(Role::narrowed, kMostParts * kMostRank)};
  for (const WeightId weight : weights) {
    const Product::Part& part = product.parts[job.count];
    job.targets[job.count++] = {as_int(weight), as_int(program_.weights[weight].rows()), part.output, part.rows};
  }
  return job;
}

// Neighbours of one type are stacked into one launch.
void LaunchList::add_projections(std::span<const Linear::Projection> projections, const PackedInput& input) {
  std::vector<HeldValue> outputs;
  outputs.reserve(projections.size());
  for (const auto& each : projections) outputs.push_back({each.output, floats_of(each.output)});
  while (!projections.empty()) {
    const DataType type = program_.weights[projections.front().map.weight].type();
    std::vector<RowGroup> groups;
    std::map<const Matrix*, const Affine*> maps;
    std::vector<Product::Part> parts;
    std::vector<WeightId> weights;
    for (const auto& [map, output] : projections) {
      const Matrix& matrix = program_.weights[map.weight];
      if (matrix.type() != type || parts.size() == kMostParts || !maps.emplace(&matrix, &map).second) break;
      parts.push_back({as_int(groups.size() / 2), as_int(matrix.rows()), floats_of(output)});
      weights.push_back(map.weight);
      std::ranges::copy(groups_of(matrix), std::back_inserter(groups));
    }
    Product product = stack(groups, maps, input);
    std::ranges::copy(parts, product.parts);
    add_product(product, product, updates_of(weights, product));
    projections = projections.subspan(parts.size());
  }
  add_visits(outputs);
}

void LaunchList::compile(const Embed* op) {
  const Lookup lookup{table(op->tokens),
                      op->positions ? table(*op->positions) : DeviceMatrix{},
                      nullptr,
                      floats_of(op->output),
                      store_.upload(op->bias),
                      op->scale};
  launches_.emplace_back([this, lookup](const StepView& step) {
    Lookup job = lookup;
    job.rows = step.rows;
    look_up(device_, job, step.shape.rows);
  });
  add_visits({{op->output, lookup.output}});
}

void LaunchList::compile(const Norm* op) {
  add_launch(normalization({nullptr, op, true}, {}));
  add_visits({{op->output, floats_of(op->output)}});
}

void LaunchList::compile(const FusedLinear& stage) {
  add_projections(stage.op->projections, add_norm(stage.input, stage.op->projections.front().map.weight));
}

HeadPreparation::Source LaunchList::head_source(const HeadInput& input, ValueId result, Role role) {
  HeadPreparation::Source source{.values = floats_of(input.values)};
  // The result's own slot may be that of the input, which other lanes still read.
  if (result != input.values && taps_.find(result) != nullptr)
    source.tapped = spare_floats(role, program_.values[result].width);
  if (input.norm != nullptr) {
    source.norm_scale = store_.upload(input.norm->scale);
    source.epsilon = input.norm->epsilon;
  }
  if (input.rope == nullptr) return source;
  const std::vector<float>& frequencies = input.rope->frequencies;
  source.pairs = as_int(frequencies.size());
  // The first op with these frequencies works out the rotations for all.
  const float*& table = rotations_[{frequencies, input.rope->magnitude}];
  if (table == nullptr) {
    const Rotations job{store_.upload(frequencies), source.pairs, nullptr,
                        store_.allocate<float>(2 * frequencies.size() * capacity_.rows), input.rope->magnitude};
    table = job.table;
    launches_.emplace_back([this, job](const StepView& step) {
      tabulate(device_, {job.frequencies, job.pairs, step.rows, job.table, job.magnitude}, step.shape.rows);
    });
  }
  source.rotations = table;
  return source;
}

void LaunchList::compile(const FusedAttention& stage) {
  const Attention& op = *stage.op;
  const bool windowed = capacity_.in_window_pool(op);
  const std::size_t bytes = (windowed ? capacity_.window_pages : capacity_.pages) * kPageTokens * 2 *
                            bytes_for(capacity_.kv_type, op.kv_heads * op.head_width);
  auto* cache = store_.allocate<std::uint16_t>(bytes / sizeof(std::uint16_t));
  const bool quantized = is_quantized(capacity_.kv_type);
  // A scale is fetched along with its neighbours, which compute-sanitizer would find unwritten.
  if (quantized) device_.clear(cache, bytes);
  const AttentionLayer layer{as_int(op.heads),
                             as_int(op.kv_heads),
                             as_int(op.head_width),
                             as_int(op.window),
                             op.scale,
                             queries_,
                             cache,
                             quantized,
                             op.bidirectional,
                             windowed};
  const HeadPreparation heads{head_source(stage.query, op.query, Role::query),
                              head_source(stage.key, op.key, Role::key), floats_of(op.value), layer, nullptr};
  const PackedInput output = input_for(Role::attended, stage.output->projections.front().map.weight);
  launches_.emplace_back([this, heads, output](const StepView& step) {
    prepare_heads(device_, {heads.query, heads.key, heads.values, heads.layer, step.rows}, step.shape.rows);
    const PageId* pages = heads.layer.in_window_pool ? step.window_pages : step.pages;
    attend(device_, {heads.layer, step.items, pages, output, step.shape.splits ? partials_ : nullptr, step.first_items},
           step.shape.items, step.shape.rows);
  });
  add_visits({{op.query, heads.query.tapped, false}, {op.key, heads.key.tapped, false}});
  if (stage.gate != nullptr)
    add_gating(
        {layer.heads, layer.width, nullptr, nullptr, 0, floats_of(stage.gate->gate), stage.gate->activation, output});
  add_projections(stage.output->projections, output);
}

void LaunchList::add_gating(const Gating& job) {
  launches_.emplace_back([this, job](const StepView& step) { gate_heads(device_, job, step.shape.rows); });
}

void LaunchList::compile(const FusedDeltaNet& stage) {
  const DeltaNet& op = *stage.op;
  const DeltaJob layer{as_int(op.key_heads),
                       as_int(op.value_heads),
                       as_int(op.key_width),
                       as_int(op.value_width),
                       op.tiled,
                       store_.upload(op.convolution),
                       store_.upload(op.decay_rates),
                       store_.upload(op.decay_biases),
                       floats_of(op.mixed),
                       floats_of(op.decay),
                       floats_of(op.strength),
                       floats_of(op.output),
                       spare_floats(Role::delta_heads, delta_row_floats(op)),
                       store_.allocate<float>(capacity_.states * op.state_floats())};
  device_.clear(layer.states, capacity_.states * op.state_floats() * sizeof(float));
  launches_.emplace_back([this, layer](const StepView& step) {
    DeltaJob job = layer;
    job.rows = step.rows;
    job.row_count = step.shape.rows;
    job.span_starts = step.span_starts;
    job.spans = step.shape.spans;
    recur(device_, job);
  });
  const PackedInput output = input_for(Role::attended, stage.output->projections.front().map.weight);
  add_gating({layer.value_heads, layer.value_width, layer.output, store_.upload(stage.norm->scale), stage.norm->epsilon,
              floats_of(stage.gate->gate), stage.gate->activation, output});
  add_projections(stage.output->projections, output);
}

void LaunchList::add_projection(const Affine& map, const PackedInput& input, float* output) {
  const Matrix& matrix = program_.weights[map.weight];
  Product product = stack(groups_of(matrix), {{&matrix, &map}}, input);
  product.parts[0] = {0, as_int(matrix.rows()), output};
  add_product(product, product, updates_of({&map.weight, 1}, product));
}

// The first half of an MLP. Gives the input of the second.
PackedInput LaunchList::add_expansion(const Mlp& op, const PackedInput& input) {
  const Matrix& up = program_.weights[op.up.weight];
  std::map<const Matrix*, const Affine*> maps{{&up, &op.up}};
  std::vector<RowGroup> groups = groups_of(up);
  if (op.gate) {
    const Matrix& gate = program_.weights[op.gate->weight];
    maps[&gate] = &*op.gate;
    for (const RowGroup& group : std::exchange(groups, {}))
      groups.insert(groups.end(), {{&gate, group.first_row}, group});
  }
  Product expansion = stack(groups, maps, input);
  Product unfused = expansion;
  const int width = unfused.weights.tiles * kTileRows;
  if (!program_.modules.empty()) unfused.parts[0] = {0, width, spare_floats(Role::expanded, width)};
  Adaptation updates = updates_of({&op.up.weight, 1}, unfused);
  if (op.gate && updates.count > 0) {
    updates.targets[updates.count++] = updates.targets[0];
    updates.targets[0].weight = as_int(op.gate->weight);
    updates.targets[1].output += kTileRows / 2;
  }
  updates.hidden = expansion.hidden = input_for(Role::hidden, op.down.weight);
  updates.activation = expansion.activation = op.activation;
  expansion.gated = op.gate.has_value();
  add_product(expansion, unfused, updates);
  return expansion.hidden;
}

void LaunchList::compile(const FusedMlp& stage) {
  const Mlp& op = *stage.op;
  add_projection(op.down, add_expansion(op, add_norm(stage.input, op.up.weight)), floats_of(op.output));
  add_visits({{op.output, floats_of(op.output)}});
}

void LaunchList::compile(const FusedExperts& stage) {
  const Experts& op = *stage.op;
  const PackedInput input = add_norm(stage.input, op.router);
  float* scores = spare_floats(Role::scores, op.experts.size());
  add_projection({op.router}, input, scores);
  Combination result{.output = floats_of(op.output)};
  if (op.shared) {
    const auto [gate, up, down] = op.shared->expert;
    float *score = spare_floats(Role::shared_score, 1),
          *shared = spare_floats(Role::shared, program_.weights[down].rows());
    add_projection({op.shared->score}, input, score);
    add_projection({down}, add_expansion({Activation::silu, Affine{gate}, {up}, {down}}, input), shared);
    result.shared = shared;
    result.shared_scores = score;
  }
  launches_.emplace_back([queue = experts_.compile(program_, op, input, scores, result)](const StepView& step) {
    queue(step.shape.rows);
  });
  add_visits({{op.output, result.output}});
}

}  // namespace assay::cuda
