// Compiles a Program into phases for the thread pool. Ops that work row by row are chained into one phase, so that a
// row passes through them all while it is in the cache, with no barrier between them. A tap ends a segment of
// phases: the threads come back, and the tap is visited on the caller's.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <utility>

#include "backend/backends.h"
#include "backend/cpu/adapter_room.h"
#include "backend/cpu/attention.h"
#include "backend/cpu/delta_net.h"
#include "backend/cpu/expert_room.h"
#include "backend/cpu/gradient_room.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/kv_pool.h"
#include "backend/cpu/op_timer.h"
#include "backend/cpu/packed_weights.h"
#include "backend/cpu/products.h"
#include "backend/tap_schedule.h"
#include "backend/value_layout.h"
#include "base/error.h"

namespace assay {
namespace cpu {
namespace {

using Worker = ThreadPool::Worker;

class CpuBackend final : public Backend {
 public:
  CpuBackend(Program program, const Capacity& capacity, const Kernels& kernels, std::size_t threads, Taps taps,
             const LoadHooks& hooks)
      : pool_(threads),
        program_(std::move(program)),
        capacity_(capacity),
        kernels_(kernels),
        weights_(program_.weights, kernels_.layout, pool_, hooks),
        pools_{{program_, capacity, false}, {program_, capacity, true}},
        states_(capacity.states * program_.state_bytes()),
        experts_(program_, weights_, kernels_, capacity.rows),
        adapters_(program_, kernels_, capacity.rows),
        taps_(program_, std::move(taps)),
        layout_(lay_out_values(program_, program_.learns() ? program_.ops.size() : taps_.end())),
        values_(layout_.floats_per_row * capacity.rows * sizeof(float)),
        logits_(capacity.logit_rows * program_.vocabulary() * sizeof(float)),
        scratch_(threads) {
    std::size_t cells = 0;
    for (const Matrix& weight : program_.weights) {
      cells = std::max(cells, PackedInput{nullptr, weight.columns(), false}.cells_for(capacity.rows));
    }
    for (PageBuffer& buffer : inputs_) buffer = PageBuffer(cells * sizeof(InputCell));
    first_pages_.reserve(capacity.rows);
    if (program_.learns()) {
      gradients_.emplace(program_, weights_, kernels_, capacity, threads, [this](ValueId id) { return rows_of(id); });
    }

    for (std::size_t index = 0; index < program_.ops.size(); ++index) {
      std::visit([&](const auto& op) { compile(op); }, program_.ops[index]);
      if (!taps_.after(index).empty()) end_segment(taps_.after(index));
      if (index + 1 == layout_.first_output_only_op) keep_output_rows();
    }
    end_segment({});
    make_resident({values_.data(), layout_.floats_per_row * capacity.rows * sizeof(float)});
  }

  std::string description() const override {
    return fmt::format("cpu ({}, {} thread{})", kernels_.isa, pool_.size(), pool_.size() == 1 ? "" : "s");
  }

  void submit(const Batch& batch) override {
    validate(batch, program_, capacity_);
    ensure(gradients_.has_value() != batch.lesson.targets.empty(), "a Program that learns, and no other, has lessons");
    batch_ = &batch;
    adapters_.plan(batch);
    first_pages_.clear();
    for (const Batch::Span& span : batch.spans) first_pages_.insert(first_pages_.end(), span.rows, span.first_page);
    for (const Segment& segment : segments_) {
      timer_.start();
      pool_.run([this, &segment](Worker& worker) {
        for (std::size_t index = segment.first_phase; index < segment.last_phase; ++index) {
          const std::size_t rows = index < first_output_only_phase_ ? batch_->rows() : batch_->output_rows.size();
          if (rows == 0 || (index >= first_backward_phase_ && batch_->lesson.gradient.empty())) continue;
          phases_[index].run(worker, rows);
          // A worker leaves a phase only when all of it is done, so one can time it for all.
          if (worker.index() == 0) timer_.lap(phases_[index].kind);
        }
      });
      for (const Tap& tap : segment.taps) {
        const Rows value = rows_of(tap.value);
        taps_.visit(tap, {value.data, batch.rows() * value.width});
      }
    }
  }

  std::span<float> logits(std::size_t first, std::size_t count) override {
    ensure(batch_ != nullptr && count <= capacity_.logit_rows && first + count <= batch_->output_rows.size() &&
               !program_.pooling,
           "logits were asked for");
    timer_.start();
    const Projection head = projection_of(program_.head.weight, nullptr, logits_.data<float>());
    const Rows input = rows_of(program_.head.input);
    for (std::size_t i = 0; i < count; ++i) kernels_.pack_input(head.input, i, 0, input[first + i], input.width);
    const auto job = [&](Worker& worker) { project(kernels_, worker, {&head, 1}, count); };
    pool_.run(std::ref(job));
    timer_.lap(OpKind::head);
    return {head.output, count * program_.vocabulary()};
  }

  std::span<const float> hidden(std::size_t first, std::size_t count) override {
    ensure(batch_ != nullptr && first + count <= batch_->output_rows.size(), "these rows were asked for");
    const Rows rows = rows_of(program_.head.input);
    return {rows[first], count * rows.width};
  }

  std::size_t threads() const override { return pool_.size(); }

  void for_each(std::size_t count, const ItemWork& work) override { pool_.for_each(count, work); }

  std::span<const OpSeconds> op_seconds() const override { return timer_.totals(); }

 private:
  using RowStep = std::function<void(std::size_t row)>;
  using PhaseWork = std::function<void(Worker&, std::size_t rows)>;
  enum InputBuffer { kFloatInput, kRoundedInput, kHiddenInput };

  struct Phase {
    OpKind kind;
    PhaseWork run;
  };

  // The phases of one dispatch, and the taps that are visited after it.
  struct Segment {
    std::size_t first_phase;
    std::size_t last_phase;
    std::span<const Tap> taps;
  };

  // A first touch of memory can take milliseconds for each huge page. Every step uses this, so none should wait for it.
  void make_resident(std::span<std::byte> memory) {
    constexpr std::size_t kHugePage = 2 << 20;
    for_each((memory.size() + kHugePage - 1) / kHugePage,
             [&](std::size_t page, std::size_t) { memory[page * kHugePage] = {}; });
  }

  const PageId* pages_of(const Attention& op) const { return batch_->pages_in(capacity_.in_window_pool(op)).data(); }

  Rows rows_of(ValueId id) const {
    return {values_.data<float>() + layout_.offsets[id] * capacity_.rows, program_.values[id].width};
  }

  Projection projection_of(WeightId id, const float* bias, float* output) const {
    const PackedMatrix& weights = weights_[id];
    const bool rounded = is_quantized(weights.type);
    const PageBuffer& buffer = inputs_[rounded ? kRoundedInput : kFloatInput];
    return {&weights, bias, {buffer.data<InputCell>(), weights.columns, rounded}, output};
  }

  Projection projection_of(const Affine& map, float* output = nullptr) const {
    return projection_of(map.weight, map.bias.empty() ? nullptr : map.bias.data(), output);
  }

  void end_row_chain() {
    if (row_chain_.empty()) return;
    phases_.emplace_back(OpKind::rows, [steps = std::exchange(row_chain_, {})](Worker& worker, std::size_t rows) {
      worker.share(rows, 2 * kPageTokens, [&](std::size_t first, std::size_t last) {
        for (std::size_t row = first; row < last; ++row) {
          for (const RowStep& step : steps) step(row);
        }
      });
    });
  }

  void add_phase(OpKind kind, PhaseWork work) {
    end_row_chain();
    phases_.emplace_back(kind, std::move(work));
  }

  void end_segment(std::span<const Tap> taps) {
    end_row_chain();
    segments_.push_back({segments_.empty() ? 0 : segments_.back().last_phase, phases_.size(), taps});
  }

  // Packs the input once for each form that the projections need.
  void pack_for(std::span<const Projection> projections, ValueId source) {
    for (const bool rounded : {false, true}) {
      const auto user =
          std::ranges::find(projections, rounded, [](const Projection& each) { return each.input.rounded; });
      if (user == projections.end()) continue;
      row_chain_.emplace_back([this, packed = user->input, input = rows_of(source)](std::size_t row) {
        kernels_.pack_input(packed, row, 0, input[row], input.width);
      });
    }
  }

  // Moves the output rows to the front. They ascend, so none is overwritten before it has moved.
  void keep_output_rows() {
    add_phase(OpKind::rows, [this](Worker& worker, std::size_t rows) {
      if (rows == batch_->output_rows.size()) return;
      worker.share(layout_.carried.size(), 1, [&](std::size_t index, std::size_t) {
        const Rows value = rows_of(layout_.carried[index]);
        for (std::size_t i = 0; i < batch_->output_rows.size(); ++i) {
          std::memmove(value[i], value[batch_->output_rows[i]], value.width * sizeof(float));
        }
      });
    });
    first_output_only_phase_ = phases_.size();
  }

  Rows spare_rows(std::size_t width) { return {spare_.emplace_back(capacity_.rows * width).data(), width}; }

  void compile(const Embed& op) {
    const Rows output = rows_of(op.output);
    row_chain_.emplace_back([this, &op, output](std::size_t row) {
      weights_[op.tokens].decode_row(batch_->tokens[row], {output[row], output.width});
      for (std::size_t i = 0; op.scale != 1 && i < output.width; ++i) output[row][i] *= op.scale;
    });
    if (op.positions) {
      row_chain_.emplace_back([this, &op, output, place = spare_rows(output.width)](std::size_t row) {
        weights_[*op.positions].decode_row(batch_->positions[row], {place[row], place.width});
        kernels_.add(output[row], place[row], output[row], output.width);
      });
    }
    if (op.bias.empty()) return;
    row_chain_.emplace_back(
        [this, &op, output](std::size_t row) { kernels_.add(output[row], op.bias.data(), output[row], output.width); });
  }

  void compile(const Norm& op) {
    row_chain_.emplace_back([this, &op, input = rows_of(op.input), output = rows_of(op.output)](std::size_t row) {
      kernels_.normalize(op, input[row], output[row], input.width);
    });
  }

  void compile(const Add& op) {
    row_chain_.emplace_back([this, left = rows_of(op.left), right = rows_of(op.right), output = rows_of(op.output)](
                                std::size_t row) { kernels_.add(left[row], right[row], output[row], output.width); });
  }

  void compile(const Rope& op) {
    // The first op with these frequencies works out the rotations for all.
    const std::size_t pairs = op.frequencies.size();
    const std::pair key{op.frequencies, op.magnitude};
    if (!rotations_.contains(key)) {
      const Rows table = rotations_[key] = spare_rows(2 * pairs);
      row_chain_.emplace_back([this, &op, table, pairs](std::size_t row) {
        for (std::size_t i = 0; i < pairs; ++i) {
          const Rotation rotation = reference::rotation_of(op, batch_->positions[row], i);
          table[row][i] = rotation.cosine;
          table[row][pairs + i] = rotation.sine;
        }
      });
    }
    row_chain_.emplace_back(
        [this, &op, table = rotations_[key], input = rows_of(op.input), output = rows_of(op.output)](std::size_t row) {
          kernels_.rotate(op, table[row], input[row], output[row], input.width);
        });
  }

  void add_updates(OpKind kind, Rows input, std::vector<AdapterRoom::Target> targets) {
    if (program_.modules.empty()) return;
    add_phase(kind, [this, input, all = std::move(targets)](Worker& worker, std::size_t rows) {
      adapters_.add_updates(worker, input, all, rows);
    });
  }

  void compile(const Linear& op) {
    std::vector<Projection> projections;
    projections.reserve(op.projections.size());
    for (const auto& each : op.projections) projections.push_back(projection_of(each.map, rows_of(each.output).data));
    pack_for(projections, op.input);
    add_phase(OpKind::projections,
              [this, projections](Worker& worker, std::size_t rows) { project(kernels_, worker, projections, rows); });
    std::vector<AdapterRoom::Target> targets;
    targets.reserve(op.projections.size());
    for (const auto& each : op.projections) targets.push_back({each.map.weight, rows_of(each.output)});
    add_updates(OpKind::projections, rows_of(op.input), std::move(targets));
  }

  void compile(const Gate& op) {
    row_chain_.emplace_back(
        [this, &op, input = rows_of(op.input), gate = rows_of(op.gate), output = rows_of(op.output)](std::size_t row) {
          std::copy_n(input[row], input.width, output[row]);
          kernels_.activate(op.activation, gate[row], output[row], output.width);
        });
  }

  void compile(const Mlp& op) { compile_mlp(op, rows_of(op.output)); }

  void compile_mlp(const Mlp& op, Rows output) {
    Projection down = projection_of(op.down, output.data);
    down.input.cells = inputs_[kHiddenInput].data<InputCell>();
    Expansion expansion{op.activation, std::nullopt, projection_of(op.up), down.input};
    if (op.gate) expansion.gate = projection_of(*op.gate);
    pack_for(std::array{expansion.up, expansion.gate.value_or(expansion.up)}, op.input);
    add_phase(OpKind::mlp, [this, op, expansion, input = rows_of(op.input)](Worker& worker, std::size_t rows) {
      adapters_.any() ? adapters_.expand(worker, op, input, expansion, rows)
                      : expand(kernels_, worker, expansion, rows);
    });
    add_phase(OpKind::mlp,
              [this, down](Worker& worker, std::size_t rows) { project(kernels_, worker, {&down, 1}, rows); });
    add_updates(OpKind::mlp, adapters_.hidden(op), {{op.down.weight, output}});
  }

  void compile(const Experts& op) {
    const auto spare = [&](int use, std::size_t width) {
      if (!expert_rows_.contains({use, width})) expert_rows_[{use, width}] = spare_rows(width);
      return expert_rows_[{use, width}];
    };
    const Rows output = rows_of(op.output), scores = spare(0, op.experts.size());
    const Rows shared_score = spare(1, 1), shared = op.shared ? spare(2, output.width) : Rows{};
    std::vector<Projection> scorers{projection_of(op.router, nullptr, scores.data)};
    if (op.shared) scorers.push_back(projection_of(op.shared->score, nullptr, shared_score.data));
    pack_for(scorers, op.input);
    add_phase(OpKind::mlp, [this, &op, scorers, scores, input = rows_of(op.input)](Worker& worker, std::size_t rows) {
      project(kernels_, worker, scorers, rows);
      experts_.run(worker, op, input.data, scores.data, rows);
    });
    if (op.shared) {
      const auto [gate, up, down] = op.shared->expert;
      compile_mlp({Activation::silu, Affine{gate}, {up}, {down}, op.input}, shared);
    }
    row_chain_.emplace_back([this, &op, output, shared_score, shared](std::size_t row) {
      experts_.combine(op, row, output[row]);
      if (!op.shared) return;
      kernels_.add_scaled(reference::activate(Activation::sigmoid, *shared_score[row]), shared[row], output[row],
                          output.width);
    });
  }

  void compile(const DeltaNet& op) {
    ensure(op.key_width % 16 == 0 && op.key_width <= Recurrence::kMostKeyWidth && op.value_width % 16 == 0 &&
               op.value_width <= kMaxHeadWidth,
           "the kernels take these head widths");
    const DeltaLayer layer{op,
                           states_.data<float>() + state_floats_taken_,
                           program_.state_bytes() / sizeof(float),
                           rows_of(op.mixed).data,
                           rows_of(op.decay).data,
                           rows_of(op.strength).data,
                           rows_of(op.output).data};
    state_floats_taken_ += op.state_floats();
    add_phase(OpKind::attention, [this, layer](Worker& worker, std::size_t) {
      worker.share(delta_items(layer.op, *batch_), 1,
                   [&](std::size_t item, std::size_t) { recur_item(kernels_, layer, *batch_, item); });
    });
  }

  void compile(const Attention& op) {
    ensure(op.head_width % 16 == 0 && op.head_width <= kMaxHeadWidth, "the kernels take this head width");
    const CachedLayer layer = pools_[capacity_.in_window_pool(op)].next_layer(op);
    row_chain_.emplace_back([this, &op, layer, key = rows_of(op.key), value = rows_of(op.value)](std::size_t row) {
      for (std::size_t head = 0; head < op.kv_heads; ++head) {
        kernels_.store(layer.head(head, pages_of(op) + first_pages_[row]), op.head_width, batch_->positions[row],
                       key[row] + head * op.head_width, value[row] + head * op.head_width);
      }
    });
    add_phase(OpKind::attention, [this, &op, layer](Worker& worker, std::size_t) {
      attend(kernels_, worker, {op, layer, *batch_, pages_of(op), rows_of(op.query).data, rows_of(op.output).data},
             scratch_[worker.index()]);
    });
  }

  void compile(const Training& training) {
    std::visit([&](const auto& op) { compile(op); }, training.op);
  }

  void compile(const Activate& op) {
    row_chain_.emplace_back([this, &op, input = rows_of(op.input), output = rows_of(op.output)](std::size_t row) {
      std::copy_n(input[row], input.width, output[row]);
      kernels_.activate(op.activation, nullptr, output[row], output.width);
    });
  }

  void compile(const Loss& op) {
    add_phase(OpKind::head, [this, &op, head = projection_of(op.weight, nullptr, logits_.data<float>())](
                                Worker& worker, std::size_t) { gradients_->run(worker, op, head, *batch_); });
    first_backward_phase_ = phases_.size();
  }

  void compile(const LinearGradient& op) {
    add_phase(OpKind::projections, [this, &op](Worker& worker, std::size_t) { gradients_->run(worker, op, *batch_); });
  }

  void compile(const AttentionGradient& op) {
    add_phase(OpKind::attention, [this, &op](Worker& worker, std::size_t) { gradients_->run(worker, op, *batch_); });
  }

  void compile(const NormGradient& op) {
    row_chain_.emplace_back([this, &op](std::size_t row) { gradients_->run(op, row); });
  }

  void compile(const ActivationGradient& op) {
    row_chain_.emplace_back([this, &op](std::size_t row) { gradients_->run(op, row); });
  }

  ThreadPool pool_;
  const Program program_;
  const Capacity capacity_;
  const Kernels kernels_;
  const PackedWeights weights_;
  KvPool pools_[2];  // For all layers, and for those with a window.
  PageBuffer states_;
  ExpertRoom experts_;
  AdapterRoom adapters_;
  std::optional<GradientRoom> gradients_;
  TapSchedule taps_;
  const ValueLayout layout_;

  PageBuffer values_;
  PageBuffer inputs_[3];
  PageBuffer logits_;
  std::vector<std::vector<float>> spare_;
  std::vector<AttentionScratch> scratch_;  // For each thread.

  std::vector<Phase> phases_;
  std::vector<Segment> segments_;
  std::size_t first_output_only_phase_ = 0;
  std::size_t first_backward_phase_ = SIZE_MAX;

  // Used while compiling.
  std::vector<RowStep> row_chain_;
  std::map<std::pair<std::vector<float>, float>, Rows> rotations_;
  std::map<std::pair<int, std::size_t>, Rows> expert_rows_;  // By use and width; the layers take turns.
  std::size_t state_floats_taken_ = 0;

  // The step under way.
  const Batch* batch_ = nullptr;
  std::vector<std::size_t> first_pages_;  // For each row, its span's.
  OpTimer timer_;
};

}  // namespace
}  // namespace cpu

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Kernels& kernels : cpu::available_kernels()) names.emplace_back(kernels.isa);
  names.emplace_back("scalar");
  return names;
}

void check_instruction_set(const std::string& isa) {
  const std::vector<std::string> names = instruction_sets();
  if (std::ranges::find(names, isa) != names.end()) return;
  throw InputError("This machine cannot run --isa {}; choose one of {}.", isa, fmt::join(names, ", "));
}

std::unique_ptr<Backend> make_cpu_backend(Program program, Capacity capacity, const CpuOptions& options, Taps taps,
                                          const LoadHooks& hooks) {
  const std::string isa = options.isa.empty() ? instruction_sets().front() : options.isa;
  check_instruction_set(isa);
  if (isa == "scalar")
    return make_reference_backend(std::move(program), capacity, std::move(taps), options.threads, hooks);
  validate(program);
  ensure(capacity.logit_rows <= capacity.rows, "a slice of logits is no larger than a batch");
  const std::vector<cpu::Kernels> tables = cpu::available_kernels();
  const cpu::Kernels& kernels = *std::ranges::find(tables, isa, &cpu::Kernels::isa);
  return std::make_unique<cpu::CpuBackend>(std::move(program), capacity, kernels, options.threads, std::move(taps),
                                           hooks);
}

}  // namespace assay
