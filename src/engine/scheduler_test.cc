#include "engine/scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

namespace assay {
namespace {

// Stands for a back end: remembers which token lies in each slot of each page, and reads histories back from there.
class PagedMemory {
 public:
  std::vector<std::vector<Token>> histories_of_outputs(const Batch& batch) {
    std::vector<std::vector<Token>> histories;
    for (const Batch::Span& span : batch.spans) {
      const auto slot = [&](std::size_t position) -> Token& {
        return slots_[batch.pages.at(span.first_page + position / kPageTokens) * kPageTokens + position % kPageTokens];
      };
      const std::size_t last = span.first_row + span.rows - 1;
      for (std::size_t row = span.first_row; row <= last; ++row) slot(batch.positions[row]) = batch.tokens[row];
      if (std::ranges::count(batch.output_rows, static_cast<int>(last)) == 0) continue;
      std::vector<Token>& history = histories.emplace_back();
      for (int position = 0; position <= batch.positions[last]; ++position) history.push_back(slot(position));
    }
    return histories;
  }

 private:
  std::map<std::size_t, Token> slots_;
};

TEST(Scheduler, EverySequenceEndsWithItsOwnHistoryAndEveryPageComesBack) {
  std::size_t replays = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const Scheduler::Limits limits{1 + random() % 5, 1 + random() % 40, 1 + random() % 8};
    Scheduler scheduler(limits);
    PagedMemory memory;
    struct Live {
      std::vector<Token> tokens;
      std::size_t length;
    };
    std::map<RequestId, Live> live;
    RequestId arrivals = 0;
    std::size_t starts = 0;

    for (int steps = 0; arrivals < 12 || !scheduler.idle(); ++steps) {
      ASSERT_LT(steps, 20000) << "seed " << seed;
      if (arrivals < 12 && random() % 3 == 0) {
        Live& added = live[++arrivals] = {{}, 1 + random() % (limits.pages * kPageTokens)};
        added.tokens.resize(1 + random() % added.length);
        for (Token& token : added.tokens) token = static_cast<Token>(random() >> 1);
        scheduler.add(arrivals, added.tokens);
      }
      if (const RequestId victim = random() % 300; live.erase(victim) > 0) scheduler.remove(victim);

      const Step& step = scheduler.plan();
      ASSERT_LE(step.batch.rows(), limits.rows);
      ASSERT_LE(step.batch.spans.size(), limits.lanes);
      ASSERT_LE(scheduler.pages_in_use(), limits.pages);
      starts += std::ranges::count(step.batch.positions, 0);
      const auto histories = memory.histories_of_outputs(step.batch);
      ASSERT_EQ(histories.size(), step.owners.size());
      for (std::size_t i = 0; i < step.owners.size(); ++i) {
        Live& owner = live.at(step.owners[i]);
        ASSERT_EQ(histories[i], owner.tokens) << "seed " << seed;
        if (owner.tokens.size() == owner.length) {
          scheduler.remove(step.owners[i]);
          live.erase(step.owners[i]);
        } else {
          scheduler.append(step.owners[i], owner.tokens.emplace_back(random() >> 1));
        }
      }
    }
    EXPECT_TRUE(live.empty());
    EXPECT_EQ(scheduler.pages_in_use(), 0U);
    replays += starts - std::min(starts, arrivals);
  }
  EXPECT_GT(replays, 100U) << "the pools must be small enough to run dry";
}

TEST(Scheduler, AStreamKeepsItsRowWhileALongPromptIsPrefilled) {
  Scheduler scheduler({4, 8, 100});
  scheduler.add(1, {5});
  scheduler.add(2, std::vector<Token>(70, 6));
  for (int step = 0; step < 9; ++step) {
    const Step& planned = scheduler.plan();
    EXPECT_EQ(planned.owners, std::vector<RequestId>{1});
    EXPECT_EQ(planned.batch.rows(), 8U);
    scheduler.append(1, 5);
  }
  EXPECT_EQ(scheduler.plan().owners, (std::vector<RequestId>{1, 2}));
}

}  // namespace
}  // namespace assay
