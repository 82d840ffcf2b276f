#include "backend/cuda/audit.h"

#include "backend/cuda/test_gpu.h"
#include "backend/test_program.h"

namespace assay::cuda {
namespace {

using enum DataType;
using Names = std::vector<std::string>;

// Emulating the full size takes seconds for each type.
constexpr ProductSize kSmall{21, 9, 1110};

Names names(const Audit& audit, bool passed) {
  Names found;
  for (const KernelResult& result : audit) {
    if (result.passed == passed) found.push_back(result.kernel);
  }
  return found;
}

class GpuAudit : public testing::OnGpu {
 protected:
  Names failures() const { return names(audit_kernels(table, uses, kSmall), false); }

  KernelTable table;
  // Products are slow to emulate, so only the tests that damage them add them.
  KernelUses uses{.packed = {q8_0},
                  .norms = {{NormKind::rms, false, 16}},
                  .ropes = {{16, 8}},
                  .activations = {{Activation::silu, true}},
                  .attentions = {{f16, 16, 2, 5}}};
};

TEST_F(GpuAudit, PassesEveryKernel) {
  // Under emulation, each type of weights takes one activation here, and one type takes them all below.
  KernelUses all = with_both_caches(KernelUses::all());
  all.activations = uses.activations;
  const Audit audit = testing::kEmulated ? audit_kernels({}, all, kSmall) : audit_gpu();
  EXPECT_EQ(names(audit, false), Names{});
  EXPECT_EQ(std::ranges::count(audit, "cuda", &KernelResult::target), testing::kEmulated ? 46 : 51);

  uses.multiplied = {bf16};
  uses.activations = KernelUses::all().activations;
  EXPECT_EQ(failures(), Names{});
}

TEST_F(GpuAudit, RunsTheKernelsOfTheModelAsItIsConverted) {
  EXPECT_EQ(
      names(audit_gpu(testing::TestProgram({.like_gpt2 = true}).program), true),
      (Names{"packing f16", "product f16", "activation gelu", "norm layer", "store f16", "attention f16", "draw"}));
  EXPECT_THROW(audit_gpu(testing::TestProgram({.head_width = 272}).program), InputError);
}

TEST_F(GpuAudit, NamesALookUpThatLeavesOutARow) {
  table.look_up = [](Device& device, const Lookup& job, int rows) { look_up(device, job, rows - 1); };
  EXPECT_EQ(failures(), Names{"packing q8_0"});
}

TEST_F(GpuAudit, NamesAProductThatLosesOneValueInOneBlockShape) {
  uses.multiplied = {q8_0};
  table.multiply = [](Device& device, const Product& job, std::optional<BlockShape> shape) {
    multiply(device, job, shape);
    const int last_kernel = block_shapes(device.facts(), q8_0).back().kernel;  // Chips differ in the kernels they have.
    if (shape && shape->kernel == last_kernel && job.tokens > 8) device.clear(job.parts[0].output + 100, sizeof(float));
  };
  EXPECT_EQ(failures(), Names{"product q8_0"});
}

TEST_F(GpuAudit, NamesAProductThatIsWrongAlikeInEveryBlockShape) {
  uses.multiplied = {q8_0};
  table.multiply = [](Device& device, const Product& job, std::optional<BlockShape> shape) {
    Product unbiased = job;
    unbiased.bias = nullptr;
    multiply(device, unbiased, shape);
  };
  EXPECT_EQ(failures(), Names{"product q8_0"});
}

TEST_F(GpuAudit, NamesAWrongActivation) {
  uses.multiplied = {q8_0};
  table.multiply = [](Device& device, const Product& job, std::optional<BlockShape> shape) {
    Product other = job;
    other.activation = Activation::gelu_tanh;
    multiply(device, other, shape);
  };
  EXPECT_EQ(failures(), Names{"activation gated silu"});
}

TEST_F(GpuAudit, NamesANormWithoutItsEpsilon) {
  table.normalize = [](Device& device, const Normalization& job, int rows) {
    Normalization other = job;
    other.epsilon = 0;
    normalize(device, other, rows);
  };
  EXPECT_EQ(failures(), Names{"norm rms"});
}

TEST_F(GpuAudit, NamesABadTableOfRotations) {
  table.tabulate = [](Device& device, const Rotations& job, int rows) {
    tabulate(device, job, rows);
    device.clear(job.table, sizeof(float));
  };
  EXPECT_EQ(failures(), Names{"rope"});
}

TEST_F(GpuAudit, NamesAStoreThatDoesNotNormaliseKeys) {
  table.prepare_heads = [](Device& device, const HeadPreparation& job, int rows) {
    HeadPreparation other = job;
    other.key.norm_scale = nullptr;
    prepare_heads(device, other, rows);
  };
  EXPECT_EQ(failures(), Names{"store f16"});
}

TEST_F(GpuAudit, NamesAttentionWithAWrongWindowInPrefillAndDecodeOrInDecodeAlone) {
  table.attend = [](Device& device, const AttentionJob& job, int items, int rows) {
    AttentionJob other = job;
    ++other.layer.window;
    attend(device, other, items, rows);
  };
  EXPECT_EQ(failures(), Names{"attention f16"});
  table.attend = [](Device& device, const AttentionJob& job, int items, int rows) {
    AttentionJob other = job;
    other.layer.window += job.partials != nullptr ? 1 : 0;
    attend(device, other, items, rows);
  };
  EXPECT_EQ(failures(), Names{"attention f16"});
}

TEST_F(GpuAudit, NamesBidirectionalAttentionThatDoesNotLookAhead) {
  uses.attentions.insert({f16, 32, 1, 0, true});
  table.attend = [](Device& device, const AttentionJob& job, int items, int rows) {
    AttentionJob other = job;
    other.layer.bidirectional = false;
    attend(device, other, items, rows);
  };
  EXPECT_EQ(failures(), Names{"bidirectional attention f16"});
}

TEST_F(GpuAudit, NamesTheKernelsOfAQuantisedCacheThatLoseOneScale) {
  uses.attentions = {{f16, 96, 2, 0}};
  uses = with_both_caches(uses);
  EXPECT_EQ(failures(), Names{});
  table.prepare_heads = [](Device& device, const HeadPreparation& job, int rows) {
    prepare_heads(device, job, rows);
    if (job.layer.quantized) device.clear(job.layer.blocks(0, 0, 1)[0].scales, 2);
  };
  table.attend = [](Device& device, const AttentionJob& job, int items, int rows) {
    if (job.layer.quantized) device.clear(job.layer.blocks(1, 0, 1)[2].scales, 2);
    attend(device, job, items, rows);
  };
  EXPECT_EQ(failures(), (Names{"store q8_0", "attention q8_0"}));
}

TEST_F(GpuAudit, NamesEachKernelOfHybridsAndExperts) {
  uses.deltas = {{16, 48}};
  uses.experts = true;
  table.recur = [](Device& device, const DeltaJob& job) {
    DeltaJob other = job;
    other.tiled = !job.tiled;
    recur(device, other);
  };
  table.gate_heads = [](Device& device, const Gating& job, int rows) {
    Gating other = job;
    other.epsilon = 0;
    gate_heads(device, other, rows);
  };
  table.route = [](Device& device, const Routing& job) {
    Routing other = job;
    other.renormalise = true;
    route(device, other);
  };
  EXPECT_EQ(failures(), (Names{"delta rule", "gate", "experts"}));
}

TEST_F(GpuAudit, NamesAnAdapterThatLeavesOutAColumn) {
  uses.adapters = true;
  table.adapt = [](Device& device, const Adaptation& job, int rows) {
    Adaptation other = job;
    --other.columns;
    adapt(device, other, rows);
  };
  EXPECT_EQ(failures(), Names{"adapter"});
}

TEST_F(GpuAudit, NamesEachKernelOfTraining) {
  uses.gradients = true;
  table.accumulate = [](Device& device, const FloatProduct& job) {
    FloatProduct other = job;
    --other.depth;
    accumulate(device, other);
  };
  table.turn_heads = [](Device&, const Turning&, int) {};
  table.softmax_rows = [](Device& device, const Softmax& job, int rows) {
    Softmax other = job;
    other.window = 0;
    softmax_rows(device, other, rows);
  };
  EXPECT_EQ(failures(), (Names{"float product", "training rows", "softmax"}));
}

TEST_F(GpuAudit, NamesADrawFromShiftedLogits) {
  table.draw_candidates = [](Device& device, const Drawing& job, int rows) {
    draw_candidates(device, {job.logits + 1, job.vocabulary - 1, job.draws, job.candidates}, rows);
  };
  EXPECT_EQ(failures(), Names{"draw"});
}

}  // namespace
}  // namespace assay::cuda
