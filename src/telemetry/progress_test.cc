#include "telemetry/progress.h"

#include <gtest/gtest.h>

#include <random>

namespace assay {
namespace {

WeightsRead weights_read(std::uint64_t done, std::uint64_t total) {
  WeightsRead read;
  read.done = done;
  read.total = total;
  return read;
}

// One letter for each phase: pending, running, done or failed.
std::string states(const StartupView& view) {
  std::string letters;
  for (const PhaseView& phase : view.phases) letters += "prdf"[static_cast<int>(phase.state)];
  return letters;
}

StartupProgress loading_weights_since(double now) {
  StartupProgress progress;
  progress.apply(LoadBegan{"model"}, 100);
  progress.apply(PhaseEntered{Phase::config}, 101);
  progress.apply(PhaseEntered{Phase::weight_load}, now);
  return progress;
}

TEST(StartupProgress, ShowsNothingBeforeALoad) {
  const StartupView view = StartupProgress().view(50);
  EXPECT_EQ(states(view), "pppppppppppp");
  EXPECT_EQ(view.seconds, 0);
  EXPECT_FALSE(view.current());
}

TEST(StartupProgress, TimesEachPhaseAndTheWhole) {
  StartupProgress progress = loading_weights_since(104);
  progress.apply(PhaseEntered{Phase::topology}, 105);
  const StartupView view = progress.view(106);
  EXPECT_EQ(states(view), "dddddrpppppp");
  EXPECT_EQ(view.phases_done(), 5);
  EXPECT_EQ(view.phases[2].seconds, 3);
  EXPECT_EQ(view.phases[4].seconds, 0);
  EXPECT_EQ(view.phases[5].seconds, 2);

  progress.apply(BecameReady{}, 108);
  EXPECT_EQ(states(progress.view(999)), "dddddddddddd");
  EXPECT_EQ(progress.view(999).seconds, 8);
}

TEST(StartupProgress, CountsWorkDoneAheadToItsOwnPhase) {
  StartupProgress progress;
  progress.apply(PhaseEntered{Phase::config}, 0);
  progress.apply(PhaseEntered{.phase = Phase::tokenizer, .ahead = true}, 1);
  EXPECT_EQ(states(progress.view(2)), "ddrppppppppp");
  progress.apply(PhaseEntered{Phase::weight_load}, 4);
  progress.apply(PhaseEntered{Phase::tokenizer}, 20);
  const StartupView view = progress.view(22);
  EXPECT_EQ(view.phases[2].seconds, 1);
  EXPECT_EQ(view.phases[5].seconds, 16);
  EXPECT_EQ(view.phases[8].seconds, 3 + 2);
}

TEST(StartupProgress, ShowsTheFirstFailureOnItsPhase) {
  StartupProgress running = loading_weights_since(104);
  StartupProgress ahead = running;
  running.apply(LoadFailed{"first"}, 105);
  running.apply(LoadFailed{"second"}, 106);
  running.apply(BecameReady{}, 107);
  EXPECT_EQ(states(running.view(200)), "dddddfpppppp");
  EXPECT_EQ(running.view(200).failure, "first");
  EXPECT_EQ(running.view(200).phases[5].seconds, 1);

  ahead.apply(PhaseEntered{.phase = Phase::tokenizer, .ahead = true}, 105);
  ahead.apply(LoadFailed{"early"}, 106);
  EXPECT_EQ(states(ahead.view(200)), "ddddddppfppp");
  EXPECT_EQ(ahead.view(200).current(), Phase::tokenizer);
}

TEST(StartupProgress, RatesTheLoadWindowAloneAndThenFreezes) {
  StartupProgress progress = loading_weights_since(150);
  progress.apply(weights_read(200, 1000), 152);
  EXPECT_EQ(progress.view(152).weights->pace.bytes_per_second, 100);
  EXPECT_EQ(progress.view(152).weights->pace.seconds_left, 8);
  EXPECT_EQ(progress.view(154).weights->pace.bytes_per_second, 50);

  progress.apply(weights_read(1000, 1000), 155);
  progress.apply(PhaseEntered{Phase::kv_cache}, 170);
  EXPECT_EQ(progress.view(500).weights->pace.bytes_per_second, 200);
  EXPECT_FALSE(progress.view(500).weights->pace.seconds_left);
}

TEST(StartupProgress, EasesTheBarTowardsTheBytes) {
  StartupProgress progress = loading_weights_since(150);
  progress.apply(weights_read(500, 1000), 151);
  EXPECT_EQ(progress.view(151).weights->eased, 0);
  EXPECT_GT(progress.view(151.1).weights->eased, 0.1);
  EXPECT_LT(progress.view(151.1).weights->eased, 0.4);
  EXPECT_NEAR(progress.view(153).weights->eased, 0.5, 1e-3);
}

TEST(StartupProgress, RatesEachDownloadByTheBytesThatArrived) {
  StartupProgress progress;
  progress.apply(PhaseEntered{Phase::model_resolve}, 0);
  progress.apply(FileDownloading{"resumed", 900, 1000}, 10);
  EXPECT_FALSE(progress.view(11).download->pace.bytes_per_second);
  progress.apply(FileDownloading{"resumed", 920, 1000}, 12);
  EXPECT_EQ(progress.view(12).download->pace.bytes_per_second, 10);
  EXPECT_EQ(progress.view(12).download->pace.seconds_left, 8);

  progress.apply(FileDownloading{"next", 0, 60}, 20);
  progress.apply(FileDownloading{"next", 60, 60}, 22);
  EXPECT_EQ(progress.view(90).download->pace.bytes_per_second, 30);
}

TEST(StartupProgress, KeepsTheNewest64Readings) {
  StartupProgress progress;
  for (std::uint64_t bytes = 0; bytes < 100; ++bytes) progress.apply(MemoryRead{bytes}, 0);
  const std::vector<std::uint64_t> memory = progress.view(0).memory;
  ASSERT_EQ(memory.size(), 64);
  EXPECT_EQ(memory.front(), 36);
  EXPECT_EQ(memory.back(), 99);
}

StartupEvent any_event(std::mt19937& random) {
  const auto kind = random() % 100;
  if (kind < 4) return LoadBegan{"model"};
  if (kind < 5) return BecameReady{};
  if (kind < 7) return LoadFailed{"no"};
  if (kind < 17) return PhaseEntered{static_cast<Phase>(random() % kPhaseNames.size())};
  if (kind < 40) return FileDownloading{"file", random() % 1001, 1000};
  if (kind < 80) return weights_read(random() % 1001, 1000);
  return MemoryRead{random()};
}

void expect_follows(const StartupView& before, const StartupView& after) {
  const std::size_t done = after.phases_done();
  EXPECT_GE(done, before.phases_done());
  EXPECT_EQ(states(after).substr(0, done), std::string(done, 'd'));
  EXPECT_EQ(states(after).find_first_not_of('p', done + 1), std::string::npos);
  EXPECT_EQ(after.failure.has_value(), states(after).find('f') != std::string::npos);
  if (before.failure) {
    EXPECT_EQ(states(after), states(before));
  }

  double sum = 0;
  for (std::size_t index = 0; index < after.phases.size(); ++index) {
    const double seconds = after.phases[index].seconds;
    EXPECT_GE(seconds, before.phases[index].seconds);
    if (index < before.phases_done()) {
      EXPECT_EQ(seconds, before.phases[index].seconds);
    }
    sum += seconds;
  }
  EXPECT_LE(sum, after.seconds + 1e-9);

  if (!before.weights) return;
  ASSERT_TRUE(after.weights);
  EXPECT_GE(after.weights->read.done, before.weights->read.done);
  EXPECT_GE(after.weights->eased, before.weights->eased);
  EXPECT_LE(after.weights->eased, static_cast<double>(after.weights->read.done) / 1000);
  if (before.current() != Phase::weight_load || before.failure) {
    EXPECT_EQ(after.weights->pace.bytes_per_second, before.weights->pace.bytes_per_second);
  }
}

TEST(StartupProgress, OnlyMovesForwardWhateverTheEvents) {
  for (unsigned seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    StartupProgress progress;
    StartupView before;
    double now = 1000;
    for (int step = 0; step < 200; ++step) {
      const StartupEvent event = any_event(random);
      now += std::uniform_real_distribution(-0.05, 0.3)(random);
      progress.apply(event, now);
      const StartupView after = progress.view(now);
      if (std::holds_alternative<LoadBegan>(event)) {
        EXPECT_EQ(states(after), "pppppppppppp");
        EXPECT_EQ(after.seconds, 0);
        EXPECT_FALSE(after.weights || after.download || after.failure || after.ready || !after.memory.empty());
      } else {
        expect_follows(before, after);
      }
      const auto* entered = std::get_if<PhaseEntered>(&event);
      if (entered && !after.failure) {
        EXPECT_GE(after.phases_done(), static_cast<std::size_t>(entered->phase));
      }
      before = after;
    }
  }
}

}  // namespace
}  // namespace assay
