#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <random>
#include <vector>

#include "runlog/curve.h"
#include "runlog/test_logs.h"

namespace assay::runlog::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string log_of(std::string_view name, const std::vector<double>& values) {
  std::string log = fmt::format("step,{}\n", name);
  for (std::size_t index = 0; index < values.size(); ++index) log += fmt::format("{},{}\n", index + 1, values[index]);
  return log;
}

TEST(Trend, IsFlatWithinTheNoise) {
  const auto trend = [](double slope) {
    std::vector<double> values(200);
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = 2 + slope * static_cast<double>(i) + (i % 3 == 0 ? 0.2 : -0.1);
    }
    return summary_of(log_of("loss", values)).loss->trend;
  };
  EXPECT_EQ(trend(0.001), Trend::kFlat);
  EXPECT_EQ(trend(-0.009), Trend::kFalling);
  EXPECT_EQ(trend(0.009), Trend::kRising);
}

TEST(Status, FollowsWhatTheLogSays) {
  std::string log = R"({"status": "running", "total_steps": 3})"
                    "\n";
  const auto after = [&](std::string_view row) { return summary_of(log += std::string(row) + '\n').status; };
  EXPECT_EQ(summary_of("").status, Status::kIdle);
  EXPECT_EQ(after(R"({"step": 1, "loss": 2, "tokens_per_second": 50})"), Status::kRunning);
  EXPECT_EQ(after(R"({"status": "paused", "step": 1})"), Status::kPaused);
  EXPECT_EQ(summary_of(log, {.quiet_seconds = 1e6}).status, Status::kPaused);
  EXPECT_EQ(after(R"({"step": 2, "loss": 1})"), Status::kRunning);
  EXPECT_EQ(after(R"({"status": "failed"})"), Status::kFailed);
  EXPECT_EQ(after(R"({"step": 3, "loss": 1, "status": "running"})"), Status::kRunning);
  EXPECT_EQ(after(R"({"status": "completed", "step": 3})"), Status::kCompleted);
  EXPECT_EQ(summary_of(log).rows, 3);
  EXPECT_EQ(summary_of(log).facts.tokens_per_second, 50);
}

TEST(Status, StallsOnlyFarBeyondTheLogsOwnPace) {
  EXPECT_EQ(summary_of(kEpochJsonl, {.quiet_seconds = 100}).status, Status::kRunning);
  EXPECT_EQ(summary_of(kEpochJsonl, {.quiet_seconds = 300}).status, Status::kStalled);
  EXPECT_EQ(summary_of(kKeras, {.quiet_seconds = 300}).status, Status::kRunning);
  EXPECT_EQ(summary_of(kKeras, {.quiet_seconds = 300, .arrival_seconds = 10}).status, Status::kStalled);
  EXPECT_EQ(summary_of(kKeras, {.quiet_seconds = 1e5}).status, Status::kIdle);
  EXPECT_EQ(summary_of(kKeras, {.closed = true}).status, Status::kIdle);
  const std::string_view dated = "step,loss,timestamp\n1,2,2025-01-31T23:59:00\n2,1,2025-02-01T00:01:00Z\n";
  EXPECT_EQ(summary_of(dated).elapsed_seconds, 120);
  EXPECT_EQ(summary_of(dated, {.quiet_seconds = 1300}).status, Status::kStalled);
}

TEST(Epochs, AreDoneOnlyWhenTheLogShowsTheirEnd) {
  const std::pair<std::string_view, int> cases[] = {
      {"epoch,train_loss\n0,1\n1,1\n", 2},
      {"epoch,train_loss\n1,1\n2,1\n", 2},
      {"epoch,loss\n1,1\n2,1\n", 2},
      {"epoch,train_loss,val_loss\n0,,3\n1,2,2\n2,1,1\n", 2},
      {"epoch,loss\n5,1\n6,1\n", 7},
      {"epoch,train_loss\n1,1\n1,1\n2,1\n", 1},
      {"epoch,step,loss\n0,0,1\n0,1,1\n1,2,1\n", 1},
      {"epoch,step,loss\n0,0,1\n0,1,1\n1,2,1\n1,3,1\n", 2},
      {"epoch,step,loss,val_loss\n0,49,1,\n", 0},
      {"epoch,step,loss,val_loss\n0,49,1,\n0,60,,1\n", 1},
      {"epoch,step,loss,val_loss\n0,49,1,\n0,60,,1\n1,99,1,\n", 1},
      {"epoch,step,loss\n0.5,1,1\n1.5,3,1\n", 1},
      {"epoch,batch,total_batches,loss\n1,1,2,1\n", 0},
      {"epoch,batch,total_batches,loss\n1,1,2,1\n1,2,2,1\n", 1},
  };
  for (const auto& [log, done] : cases) EXPECT_EQ(summary_of(log).epochs_done, done) << log;
  EXPECT_EQ(summary_of(R"({"epoch": 0, "train_loss": 1, "total_epochs": 1})").status, Status::kCompleted);
  EXPECT_EQ(summary_of(R"({"epoch": 1, "train_loss": 1, "total_epochs": 2})").status, Status::kRunning);
}

TEST(TimeLeft, FollowsTheLastWholeEpochWhereRowsShareEpochs) {
  std::string log = "epoch,step,loss,elapsed,total_epochs\n";
  for (int step = 1; step < 3000; ++step) {
    log += fmt::format("{},{},1,{},3\n", (step - 1) / 1000 + 1, step, step);
    if (step == 1010 || step == 1500 || step == 2050) {
      EXPECT_EQ(summary_of(log).eta_seconds, 3000 - step);
    }
  }
}

TEST(Restarts, ReplaceEvenTheFirstRow) {
  const auto run = read("epoch,loss,val_loss\n0,2,0.5\n0,3,4\n");
  EXPECT_EQ(points(run, Role::kLoss), "0:3");
  EXPECT_EQ(points(run, Role::kValidationLoss), "0:4");
  EXPECT_EQ(summarize(run, {}).epochs_done, 1);
  const auto factory = read("{\"current_steps\": 5, \"loss\": 2}\n{\"current_steps\": 5, \"loss\": 3}\n");
  EXPECT_EQ(points(factory, Role::kLoss), "5:3");
}

TEST(Restarts, LeaveTheLastValueOfEachStepUpToTheLast) {
  std::mt19937 random(6);
  for (int trial = 0; trial < 30; ++trial) {
    std::string log = "step,loss,val_loss\n1,0,\n2,0,\n";
    std::map<int, int> loss = {{1, 0}, {2, 0}};
    std::map<int, int> validation;
    for (int step = 3, value = 1; value < 200; ++step, ++value) {
      if (step > 4 && random() % 20 == 0) step = 3 + static_cast<int>(random() % (step - 4));
      loss.erase(loss.lower_bound(step), loss.end());
      validation.erase(validation.lower_bound(step), validation.end());
      log += fmt::format("{},{},\n", step, loss[step] = value);
      if (step % 4 == 0) log += fmt::format("{},,{}\n", step, validation[step] = -value);
    }
    const auto text = [](const std::map<int, int>& values) {
      std::string all;
      for (const auto& [step, value] : values) all += fmt::format("{}{}:{}", all.empty() ? "" : " ", step, value);
      return all;
    };
    const auto run = read(log);
    ASSERT_EQ(points(run, Role::kLoss), text(loss));
    ASSERT_EQ(points(run, Role::kValidationLoss), text(validation));
    ASSERT_EQ(run.rows.size(), loss.size() + validation.size());
    for (std::size_t row = 0; row < run.rows.size(); ++row) {
      const int step = static_cast<int>(*run.rows[row].step());
      const auto cell = run.find(Role::kLoss)->at_row(row);
      ASSERT_EQ(cell ? cell : run.find(Role::kValidationLoss)->at_row(row), cell ? loss.at(step) : validation.at(step));
    }
  }
}

TEST(Restarts, AreNotStepsThatBeginAgainEachEpoch) {
  const auto run = read("epoch,step,loss\n0,0,4\n0,1,3\n1,0,2\n1,1,1\n");
  EXPECT_EQ(run.rows.size(), 4);
  EXPECT_FALSE(has_axis(run, *run.find(Role::kLoss), Axis::kStep));
}

TEST(Warnings, NameALossThatIsNotFinite) {
  const Summary summary = summary_of(log_of("loss", {2, INFINITY, NAN}));
  EXPECT_THAT(summary.warnings, ElementsAre("The loss is NaN; it first stopped being finite at step 2."));
  EXPECT_EQ(summary.status, Status::kFailed);
  EXPECT_EQ(to_json(summary)["loss"], "NaN");
  EXPECT_TRUE(to_json(summary)["val_loss"].is_null());
  const Summary recovered = summary_of(log_of("val_loss", {NAN, 2}));
  EXPECT_THAT(recovered.warnings, ElementsAre(HasSubstr("validation loss was NaN at step 1")));
  EXPECT_EQ(recovered.best_val_loss->value, 2);
}

TEST(Warnings, TellASpikeFromNoise) {
  std::mt19937 random(6);
  std::normal_distribution noise(0.0, 0.15);
  std::vector<double> loss(5000);
  for (std::size_t step = 0; step < loss.size(); ++step) loss[step] = 1 + 8 / (1 + 0.1 * step) + noise(random);
  EXPECT_THAT(summary_of(log_of("loss", loss)).warnings, IsEmpty());
  loss[2999] = 4;
  EXPECT_THAT(summary_of(log_of("loss", loss)).warnings, ElementsAre(HasSubstr("spiked to 4 at step 3000")));
  EXPECT_THAT(summary_of(log_of("loss", {2, 1.5, 1.2, 1, 9, 1})).warnings, ElementsAre(HasSubstr("spiked to 9")));
}

TEST(Warnings, NeedAValidationLossToKeepRising) {
  const auto warnings = [](const std::vector<double>& values) {
    return summary_of(log_of("val_loss", values)).warnings;
  };
  EXPECT_THAT(warnings({3, 1, 1.1, 1.2}), IsEmpty());
  EXPECT_THAT(warnings({3, 1, 1.1, 1.2, 1.3}), ElementsAre(HasSubstr("keeps rising: it is 1.3, and was 1 at step 2")));
  EXPECT_THAT(warnings({1, 1.2, 1.1, 1.3, 1.5, 1.4, 1.6, 1.8, 1.7}), ElementsAre(HasSubstr("keeps rising")));
}

TEST(Curve, KeepsSpikesGapsAndEndsWhenThinned) {
  std::vector<double> values(20'000, 1);
  values[7'776] = 50;
  values[7'777] = NAN;
  values[7'778] = -3;
  const auto run = read(log_of("loss", values));
  const std::vector<Point> curve = curve_of(run, *run.find(Role::kLoss), {.axis = Axis::kStep, .width = 80});
  EXPECT_LE(curve.size(), 3 * 80 + 2);
  EXPECT_TRUE(std::ranges::is_sorted(curve, {}, &Point::x));
  EXPECT_EQ(curve.front().x, 1);
  EXPECT_EQ(curve.back().x, 20'000);
  const auto spike = std::ranges::find(curve, 7'777, &Point::x);
  ASSERT_NE(spike, curve.end());
  EXPECT_EQ(spike[0].y, 50);
  EXPECT_TRUE(std::isnan(spike[1].y));
  EXPECT_EQ(spike[2].y, -3);
}

TEST(Curve, IsSmoothedByAWeightedMeanOfThePast) {
  const auto run = read(log_of("loss", {4, NAN, 2, 1}));
  const std::vector<Point> curve = curve_of(run, *run.find(Role::kLoss), {.smoothing = 0.5});
  ASSERT_EQ(curve.size(), 4);
  EXPECT_DOUBLE_EQ(curve[0].y, 4);
  EXPECT_DOUBLE_EQ(curve[3].y, (1 + 2 * 0.5 + 4 * 0.25) / (1 + 0.5 + 0.25));
}

}  // namespace
}  // namespace assay::runlog::test
