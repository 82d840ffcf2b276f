#include "cli/placement.h"

#include <gtest/gtest.h>

#include "backend/test_program.h"
#include "base/error.h"

namespace assay {
namespace {

// Placing touches no GPU, so it can be tried on one that does not exist.
class Placing : public ::testing::Test {
 protected:
  void SetUp() override {
    model.program.trained_context = 8192;
    try {
      gpu_needs(model.program, {DataType::f16, 0, 8, 1});
    } catch (const InputError& error) {
      GTEST_SKIP() << error.what();
    }
  }

  Placement place_with(std::uint64_t free_bytes, const std::function<void(Placement&)>& add_draft = {}) const {
    return place("model", model.program, {}, {Gpu{"Some GPU", free_bytes, 90}, ""}, options, add_draft);
  }

  // The least memory with which --device cuda gives this context.
  std::uint64_t bytes_for_context(std::size_t context) {
    options.device = DeviceKind::cuda;
    std::uint64_t too_few = 0, enough = kPlenty;
    while (too_few + 1 < enough) {
      const std::uint64_t middle = (too_few + enough) / 2;
      try {
        (place_with(middle).pool.context >= context ? enough : too_few) = middle;
      } catch (const InputError&) {
        too_few = middle;
      }
    }
    options.device.reset();
    return enough;
  }

  static constexpr std::uint64_t kPlenty = 8'000'000'000;
  testing::TestProgram model{{.types = {DataType::f16}}};
  ModelOptions options;
};

TEST_F(Placing, AGpuThatLeavesOnlyAShortContextIsTakenOnlyWhenThatIsAskedFor) {
  const std::uint64_t enough = bytes_for_context(4096);
  EXPECT_EQ(place_with(enough).device, DeviceKind::cuda);

  const Placement cramped = place_with(enough - 1);
  EXPECT_EQ(cramped.device, DeviceKind::cpu);
  EXPECT_EQ(cramped.device_reason, "the GPU has room for a context of only 4080 tokens");
  EXPECT_EQ(cramped.pool.context, 8192U);

  options.kv_tokens = 1024;
  EXPECT_EQ(place_with(enough - 1).device, DeviceKind::cuda);
  options.kv_tokens.reset();
  options.context = 1024;
  EXPECT_EQ(place_with(enough - 1).device, DeviceKind::cuda);
}

TEST_F(Placing, ADraftThatTheGpuCannotHoldMovesBothModelsUnlessTheGpuIsDemanded) {
  const auto add_draft = [](Placement& placement) {
    if (placement.device == DeviceKind::cuda) throw InputError("The draft is too large; drop it.");
  };
  const Placement moved = place_with(kPlenty, add_draft);
  EXPECT_EQ(moved.device, DeviceKind::cpu);
  EXPECT_EQ(moved.device_reason, "The draft is too large");

  options.device = DeviceKind::cuda;
  EXPECT_THROW(place_with(kPlenty, add_draft), InputError);
}

}  // namespace
}  // namespace assay
