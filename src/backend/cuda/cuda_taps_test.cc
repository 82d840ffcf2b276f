#include "backend/backends.h"
#include "backend/cuda/test_gpu.h"
#include "backend/test_taps.h"

namespace assay::testing {
namespace {

using enum DataType;

std::unique_ptr<Backend> on_cpu(const Program& program, const Capacity& capacity, Taps taps) {
  return make_cpu_backend(program, capacity, {}, std::move(taps));
}

std::unique_ptr<Backend> on_gpu(const Program& program, const Capacity& capacity, Taps taps) {
  return make_cuda_backend(program, capacity, std::move(taps));
}

Shape small_shape(bool like_gpt2) {
  return {
      .types = {f16}, .width = 24, .inner = 16, .heads = 2, .kv_heads = 1, .vocabulary = 16, .like_gpt2 = like_gpt2};
}

// Whether the model is like GPT-2, whose queries and keys come straight from their product.
class CudaTaps : public OnGpu, public ::testing::WithParamInterface<bool> {
 protected:
  const TestProgram model_{small_shape(GetParam())};
  TapBench bench_{on_gpu, model_.program, {{1, 5, 9, 2}, {3, 7}}};
};

TEST_P(CudaTaps, ChangeNoLogitAndAgreeWithTheCpuInPrefillAndDecode) {
  const TappedRun untapped = bench_.run({}), prefill = bench_.run(model_.taps);
  const TappedRun expected = TapBench{on_cpu, model_.program, bench_.sequences}.run(model_.taps);
  bench_.longest_chunk = 1;
  const TappedRun decode = bench_.run(model_.taps);
  EXPECT_EQ(differences(prefill.logits, untapped.logits), 0U);
  EXPECT_EQ(differences(decode.logits, untapped.logits), 0U);
  for (const auto& [id, values] : expected.values) {
    EXPECT_LT(relative_error(prefill.values.at(id), values), 3e-3) << id;
    EXPECT_EQ(differences(decode.values.at(id), prefill.values.at(id)), 0U) << id;
  }
}

TEST_P(CudaTaps, LaterKernelsReadWhatAVisitLeaves) {
  expect_replacing_redirects_the_run(bench_, model_.taps, model_.streams);
}

TEST_P(CudaTaps, AVisitMayThrow) { expect_usable_after_a_visit_throws(bench_, model_.streams[1]); }

TEST_P(CudaTaps, RefusesWhatTheFusedKernelsCannotHonour) {
  const auto make = [&](Tap tap) {
    return make_cuda_backend(model_.program, {f16, 1, 8, 1}, {{tap}, [](ValueId, std::span<float>) {}});
  };
  EXPECT_THROW(make({model_.program.head.input}), Bug);
  for (const Op& op : model_.program.ops) {
    if (const auto* attention = std::get_if<Attention>(&op)) {
      EXPECT_THROW(make({attention->output}), Bug);
    } else if (const auto* rope = std::get_if<Rope>(&op)) {
      EXPECT_THROW(make({rope->input}), Bug);
      EXPECT_THROW(make({rope->output, true}), Bug);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Families, CudaTaps, ::testing::Bool());

}  // namespace
}  // namespace assay::testing
