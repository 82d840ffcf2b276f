#include "backend/cuda/fusion.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "backend/cuda/kernels.h"
#include "base/error.h"
#include "base/overloaded.h"

namespace assay::cuda {
namespace {

void require(bool holds, std::string_view need) {
  if (!holds) throw InputError("The CUDA back end needs {}; use --device cpu for this model.", need);
}

constexpr std::string_view kKnownOrder = "its ops in the order of a family that it knows";

class Fuser {
 public:
  explicit Fuser(const Program& program) : program_(program), readers_(program.values.size()) {
    for (const Op& op : program.ops) {
      for (const ValueId id : inputs_of(op)) ++readers_[id];
    }
    ++readers_[program.head.input];
  }

  Fusion run() {
    for (const Op& op : program_.ops) {
      std::visit(Overloaded{
                     [&](const Embed& each) { fusion_.stages.emplace_back(&each); },
                     [&](const Linear& each) { add(each); },
                     [&](const Attention& each) { add(each); },
                     [&](const Mlp& each) { fusion_.stages.emplace_back(FusedMlp{&each, normed(each.input)}); },
                     [&](const DeltaNet& each) { add(each); },
                     [&](const Gate& each) { add(each); },
                     [&](const Experts& each) {
                       require(each.experts.size() <= kMostExperts, "at most 1,024 experts in a layer");
                       fusion_.stages.emplace_back(FusedExperts{&each, normed(each.input)});
                     },
                     [&](const Add& each) {
                       if (const Norm* norm = take<Norm>(each.right)) fusion_.stages.emplace_back(whole_row(norm));
                       waiting_[each.output] = &op;
                     },
                     [](const Training&) { throw Bug("a Program that learns is not fused"); },
                     [&](const auto& each) { waiting_[each.output] = &op; },
                 },
                 op);
    }
    fusion_.head_input = normed(program_.head.input);
    return fusion_;
  }

 private:
  // The waiting op that writes `value`, if it is of this kind. Only one that is `stored` may have other readers.
  template <class Kind>
  const Kind* take(ValueId value, bool stored = false) {
    const auto found = waiting_.find(value);
    const Kind* op = found == waiting_.end() ? nullptr : std::get_if<Kind>(found->second);
    if (op == nullptr) return nullptr;
    require(stored || readers_[value] == 1, kKnownOrder);
    waiting_.erase(found);
    return op;
  }

  const Norm* whole_row(const Norm* norm) const {
    require(norm != nullptr && norm->scale.size() == program_.values[norm->output].width, kKnownOrder);
    require(norm->scale.size() % 8 == 0 && norm->scale.size() <= kMostNormWidth,
            "a width that is a multiple of 8, up to 16,384");
    return norm;
  }

  NormedInput normed(ValueId value) {
    const Norm* norm = whole_row(take<Norm>(value, /*stored=*/true));
    const NormedInput input{take<Add>(norm->input, /*stored=*/true), norm, readers_[value] > 1};
    require(waiting_.empty() && !attention_ && !delta_, kKnownOrder);
    return input;
  }

  HeadInput heads(ValueId value, std::size_t width) {
    const Rope* rope = take<Rope>(value);
    if (rope != nullptr) value = rope->input;
    const Norm* norm = take<Norm>(value);
    require(rope == nullptr || rope->head_width == width, kKnownOrder);
    require(norm == nullptr || (norm->kind == NormKind::rms && norm->bias.empty() && norm->scale.size() == width),
            kKnownOrder);
    return {norm != nullptr ? norm->input : value, norm, rope};
  }

  void add(const Attention& op) {
    require(op.head_width % 16 == 0 && op.head_width <= kMostHeadWidth, "heads of at most 256 channels");
    require(fusion_.group == 0 || fusion_.group == op.heads / op.kv_heads, "the same grouping of heads in every layer");
    fusion_.group = op.heads / op.kv_heads;
    fusion_.widest_window =
        op.window == 0 || fusion_.widest_window == 0 ? 0 : std::max(fusion_.widest_window, op.window);
    require(!attention_ && readers_[op.output] == 1, kKnownOrder);
    attention_ = {&op, heads(op.query, op.head_width), heads(op.key, op.head_width)};
    require(waiting_.empty(), kKnownOrder);
  }

  void add(const DeltaNet& op) {
    require(op.key_width % 16 == 0 && op.value_width % 16 == 0 && op.key_width <= kMostDeltaKeyWidth &&
                op.value_width <= kMostHeadWidth,
            "DeltaNet heads of at most 128 by 256, in multiples of 16");
    require(waiting_.empty() && !attention_ && !delta_, kKnownOrder);
    delta_ = {&op};
  }

  void add(const Gate& op) {
    if (attention_ && attention_->op->output == op.input) {
      attention_->gate = &op;
      return;
    }
    const Norm* norm = take<Norm>(op.input);
    require(delta_ && norm != nullptr && norm->input == delta_->op->output && norm->kind == NormKind::rms &&
                norm->bias.empty() && norm->scale.size() == delta_->op->value_width,
            kKnownOrder);
    delta_->norm = norm;
    delta_->gate = &op;
  }

  void add(const Linear& op) {
    if (attention_ && (attention_->gate != nullptr ? attention_->gate->output : attention_->op->output) == op.input) {
      attention_->output = &op;
      fusion_.stages.emplace_back(*std::exchange(attention_, std::nullopt));
    } else if (delta_ && delta_->gate != nullptr && delta_->gate->output == op.input) {
      delta_->output = &op;
      fusion_.stages.emplace_back(*std::exchange(delta_, std::nullopt));
    } else {
      fusion_.stages.emplace_back(FusedLinear{&op, normed(op.input)});
    }
  }

  const Program& program_;
  std::vector<int> readers_;
  std::map<ValueId, const Op*> waiting_;
  std::optional<FusedAttention> attention_;  // Until its output projection comes.
  std::optional<FusedDeltaNet> delta_;       // Likewise.
  Fusion fusion_;
};

}  // namespace

Fusion fuse(const Program& program) { return Fuser(program).run(); }

std::optional<std::string> convert_weights(Program& program) {
  std::set<std::string_view> types;
  std::size_t count = 0;
  const auto type_of = [&](WeightId id) { return program.weights[id].type(); };
  const auto convert = [&](WeightId id) {
    if (type_of(id) == DataType::f16) return;
    types.insert(info(type_of(id)).name);
    ++count;
    program.weights[id] = program.weights[id].converted(DataType::f16);
  };
  // The matrices of one op share the format of their inputs.
  const auto unify = [&](const std::vector<WeightId>& ids) {
    if (std::ranges::all_of(ids, [&](WeightId id) { return type_of(id) == DataType::bf16; })) return;
    for (const WeightId id : ids) {
      if (type_of(id) == DataType::bf16) convert(id);
    }
  };

  for (WeightId id = 0; id < program.weights.size(); ++id) {
    if (type_of(id) == DataType::f32) convert(id);
  }
  // Those that share tiles, or a stack, need one type.
  const auto make_alike = [&](const std::vector<WeightId>& ids) {
    if (std::ranges::any_of(ids, [&](WeightId id) { return type_of(id) != type_of(ids[0]); }))
      std::ranges::for_each(ids, convert);
  };
  for (const Op& op : program.ops) {
    if (const auto* mlp = std::get_if<Mlp>(&op)) {
      make_alike({mlp->up.weight, mlp->gate.value_or(mlp->up).weight});
    } else if (const auto* experts = std::get_if<Experts>(&op)) {
      std::vector<WeightId> expanding, contracting;
      for (const auto& [gate, up, down] : experts->experts) {
        expanding.insert(expanding.end(), {gate, up});
        contracting.push_back(down);
      }
      make_alike(expanding);
      make_alike(contracting);
      if (experts->shared) make_alike({experts->shared->expert.gate, experts->shared->expert.up});
    }
    unify(matrices_of(op));
  }
  if (count == 0) return std::nullopt;
  return fmt::format("{} matrices in {} are converted to f16 for the GPU's tensor cores", count,
                     fmt::join(types, " and "));
}

}  // namespace assay::cuda
