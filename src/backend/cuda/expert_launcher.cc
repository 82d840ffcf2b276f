#include "backend/cuda/expert_launcher.h"

#include <algorithm>
#include <iterator>

namespace assay::cuda {
namespace {

// Each expert's last block may be all but empty.
std::size_t most_slots(const Experts& op, std::size_t rows) {
  const std::size_t all = rows * op.chosen, experts = op.experts.size();
  return all + experts * expert_block_tokens(static_cast<int>(all / experts));
}

}  // namespace

std::size_t ExpertLauncher::working_bytes(const Program& program, const Experts& op, std::size_t most_rows) {
  const Matrix& down = program.weights[op.experts.front().down];
  return most_slots(op, most_rows) * (6 * down.rows() + 2 * down.columns() + 4 * kUnitColumns + sizeof(ExpertChoice));
}

const ExpertLauncher::Room& ExpertLauncher::room_for(const Program& program, const Experts& op, Half half) {
  const Matrix& down = program.weights[op.experts.front().down];
  const std::size_t slots = most_slots(op, most_rows_);
  const auto [entry, is_new] = rooms_.try_emplace({slots, down.rows(), down.columns(), half});
  if (is_new) {
    const auto input = [&](std::size_t columns) {
      return store_.allocate_input(static_cast<int>(slots), static_cast<int>(columns), half);
    };
    entry->second = {input(program.values[op.input].width), input(down.columns()),
                     store_.allocate<float>(slots * down.rows()), store_.allocate<ExpertChoice>(slots),
                     store_.allocate<int>(slots)};
  }
  return entry->second;
}

std::function<void(int)> ExpertLauncher::compile(const Program& program, const Experts& op, const PackedInput& input,
                                                 const float* scores, Combination result) {
  const auto count = static_cast<int>(op.experts.size());
  std::vector<RowGroup> expanding, contracting;
  for (const auto& [gate, up, down] : op.experts) {
    for (const RowGroup& group : groups_of(program.weights[up]))
      expanding.insert(expanding.end(), {{&program.weights[gate], group.first_row}, group});
    std::ranges::copy(groups_of(program.weights[down]), std::back_inserter(contracting));
  }
  const auto first_of_stack = [&](std::span<const RowGroup> groups) {
    DeviceMatrix first = store_.upload(groups);
    first.tiles /= count;
    return first;
  };

  const Room& room = room_for(program, op, input.half);
  const Routing routing{count,        static_cast<int>(op.chosen), op.renormalise, scores, input, room.gathered,
                        room.choices, room.block_experts};
  const Product expansion{.weights = first_of_stack(expanding),
                          .input = room.gathered,
                          .hidden = room.hidden,
                          .activation = Activation::silu,
                          .gated = true,
                          .experts = room.block_experts};
  result.width = static_cast<int>(program.values[op.output].width);
  result.chosen = routing.chosen;
  result.choices = room.choices;
  result.outputs = room.outputs;
  const Product contraction{.weights = first_of_stack(contracting),
                            .input = room.hidden,
                            .parts = {{0, result.width, room.outputs}},
                            .experts = room.block_experts};

  return [&device = device_, routing, expansion, contraction, result](int rows) {
    Routing job = routing;
    job.rows = rows;
    job.block_tokens = expert_block_tokens(rows * routing.chosen / routing.experts);
    route(device, job);
    for (Product product : {expansion, contraction}) {
      product.tokens = job.blocks() * job.block_tokens;
      product.expert_tokens = job.block_tokens;
      multiply(device, product);
    }
    combine(device, result, rows);
  };
}

}  // namespace assay::cuda
