#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "runlog/test_logs.h"

namespace assay::runlog::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(JsonLines, GivesEveryFieldOfAnEpochLog) {
  const auto run = read(kEpochJsonl);
  const Summary summary = summarize(run, {});
  EXPECT_EQ(summary.format, Format::kJsonLines);
  EXPECT_EQ(summary.status, Status::kRunning);
  EXPECT_EQ(points(run, Role::kLoss), "1:2 2:1 3:0.5");
  EXPECT_EQ(points(run, run.find("f1")), "2:0.75");
  EXPECT_EQ(summary.epochs_done, 3);
  EXPECT_EQ(summary.step, std::nullopt);
  EXPECT_EQ(summary.loss->trend, Trend::kFalling);
  EXPECT_EQ(summary.val_loss->trend, Trend::kRising);
  EXPECT_EQ(summary.val_accuracy->trend, Trend::kFlat);
  EXPECT_EQ(summary.accuracy->value, 0.75);
  EXPECT_EQ(summary.learning_rate->value, 0.001);
  EXPECT_EQ(summary.best_val_loss->value, 1.5);
  EXPECT_EQ(summary.best_val_loss->where.epoch(), 2);
  EXPECT_EQ(summary.elapsed_seconds, 50);
  EXPECT_NEAR(*summary.eta_seconds, 40, 1e-9);
  EXPECT_EQ(summary.facts.model, "café-net");
  EXPECT_EQ(summary.facts.optimizer, "AdamW");
  EXPECT_EQ(summary.facts.batch_size, 32);
  ASSERT_EQ(summary.skipped.count, 1);
  EXPECT_EQ(summary.skipped.first[0].number, 3);
  EXPECT_EQ(summary.skipped.first[0].text, "Saving a checkpoint");
}

TEST(JsonLines, KeepsControlCharactersOutOfTheRun) {
  const auto run = read("\x1b[2Jhello\n{\"step\": 1, \"loss\": 1, \"a\\u001bb\": 2, \"model\": \"x\\u001b[2J\\ny\"}\n");
  EXPECT_EQ(run.skipped.first.at(0).text, "[2Jhello");
  EXPECT_EQ(run.facts.model, "x[2J y");
  EXPECT_NE(run.find("ab"), nullptr);
}

TEST(JsonLines, PassesAHugeLineAndAHalfWrittenOne) {
  const auto run = read("{\"step\": 1, \"loss\": 2}\n" + std::string(3 << 20, 'x') +
                        "\n{\"step\": 2, \"loss\": 1}\n{\"step\": 3, \"loss\": 0.");
  EXPECT_EQ(points(run, Role::kLoss), "1:2 2:1");
  EXPECT_EQ(run.skipped.count, 1);
}

TEST(JsonLines, TakesNoRowFromSettings) {
  const auto run = read("{'lr': 0.1, 'steps': 100}\n{\"step\": 1, \"loss\": 2}\n");
  EXPECT_EQ(run.format, Format::kJsonLines);
  EXPECT_EQ(points(run, Role::kLoss), "1:2");
  const Summary begun = summary_of(R"({"epoch": 0, "total_epochs": 5})");
  EXPECT_EQ(begun.facts.total_epochs, 5);
  EXPECT_EQ(begun.epochs_done, std::nullopt);
}

TEST(TrainerState, GivesTheCheckpointsPlaceAndTheHistorysValues) {
  const auto run = read(kTrainerState);
  const Summary summary = summarize(run, {});
  EXPECT_EQ(summary.format, Format::kTrainerState);
  EXPECT_EQ(points(run, Role::kLoss), "10:2.5 20:1.5");
  EXPECT_EQ(points(run, run.find("grad_norm")), "10:nan");
  EXPECT_EQ(summary.val_loss->value, 1.75);
  EXPECT_EQ(summary.step, 25);
  EXPECT_EQ(summary.facts.total_steps, 40);
  EXPECT_EQ(summary.epoch, 1.25);
  EXPECT_EQ(summary.epochs_done, 1);
  EXPECT_EQ(summary.facts.batch_size, 8);
  EXPECT_EQ(summary.skipped.count, 0);
}

TEST(TrainerState, MayHaveNoHistoryOrBeCutShort) {
  const Summary empty = summary_of(R"({"epoch": null, "global_step": 0, "log_history": [], "max_steps": 0})");
  EXPECT_EQ(empty.format, Format::kTrainerState);
  EXPECT_EQ(empty.status, Status::kIdle);
  EXPECT_FALSE(empty.loss || empty.facts.total_steps);
  EXPECT_THAT(summary_of(kTrainerState.substr(0, 300)).warnings, ElementsAre(HasSubstr("cut short")));
}

TEST(TrainerConsole, TakesTheStepFromTheTrainingBarAlone) {
  const auto run = read(kTrainerConsole);
  const Summary summary = summarize(run, {});
  EXPECT_EQ(summary.format, Format::kTrainerConsole);
  EXPECT_EQ(points(run, Role::kLoss), "0.5:2.5 1:1.5");
  EXPECT_EQ(points(run, run.find("grad_norm")), "0.5:nan 1:0.5");
  EXPECT_EQ(summary.val_loss->value, 1.75);
  EXPECT_EQ(summary.step, 21);
  EXPECT_EQ(summary.facts.total_steps, 40);
  EXPECT_EQ(summary.eta_seconds, 9);
  EXPECT_EQ(summary.status, Status::kRunning);
  EXPECT_EQ(summary.skipped.count, 1);
  EXPECT_EQ(summary_of("{'loss': 2.5, 'epoch': 0.5}\n").step, std::nullopt);
}

TEST(TrainerConsole, EndsWithItsClosingRowOrATraceback) {
  const std::string log(kTrainerConsole);
  const Summary done = summary_of(log + "{'train_runtime': 20.5, 'train_loss': 2.0, 'epoch': 2.0}\n");
  EXPECT_EQ(done.status, Status::kCompleted);
  EXPECT_EQ(done.loss->value, 1.5);
  EXPECT_EQ(summary_of(log + "Traceback (most recent call last):\n  File \"a.py\"\n").status, Status::kFailed);
}

TEST(TrainerConsole, KeepsRowsWhoseRoundedEpochsRepeat) {
  const auto run = read("{'loss': 4, 'epoch': 0.01}\n{'loss': 3, 'epoch': 0.02}\n{'loss': 2, 'epoch': 0.02}\n");
  EXPECT_EQ(points(run, Role::kLoss), "0.01:4 0.02:3 0.02:2");
}

TEST(LlamaFactory, DropsWhatARestartSupersedes) {
  const auto run = read(kLlamaFactory);
  const Summary summary = summarize(run, {});
  EXPECT_EQ(summary.format, Format::kLlamaFactory);
  EXPECT_EQ(points(run, Role::kLoss), "10:3 20:2");
  EXPECT_EQ(points(run, Role::kLearningRate), "10:0.5 20:0.25");
  EXPECT_EQ(summary.best_val_loss->value, 2.125);
  EXPECT_EQ(summary.rows, 3);
  EXPECT_EQ(summary.elapsed_seconds, 86400 + 8 * 60 + 23);
  EXPECT_EQ(summary.eta_seconds, 2 * 86400 + 1);
  EXPECT_EQ(summary.facts.tokens_per_second, 1200.5);
  EXPECT_EQ(summary.status, Status::kRunning);
  const std::string stopped_early = std::string(kLlamaFactory) + R"({"current_steps": 20, "epoch": 0.5})";
  EXPECT_EQ(summary_of(stopped_early).status, Status::kCompleted);
}

TEST(Lightning, IsNotRestartedByValidationBatchesThatCountFromZero) {
  const auto run = read(kLightning);
  const Summary summary = summarize(run, {});
  EXPECT_EQ(summary.format, Format::kLightning);
  EXPECT_EQ(points(run, Role::kLoss), "49:2 99:1.5 149:1.25");
  EXPECT_EQ(points(run, Role::kValidationLoss), "99:1.75");
  EXPECT_EQ(summary.learning_rate->value, 0.001);
  EXPECT_EQ(summary.step, 149);
  EXPECT_EQ(summary.epochs_done, 1);
  EXPECT_EQ(summary.rows, 9);
}

TEST(Keras, TakesGapsAndAnySeparator) {
  for (const char separator : {',', ';', '\t', '|', ' ', ':', '~'}) {
    std::string log(kKeras);
    std::ranges::replace(log, ';', separator);
    const auto run = read(log);
    EXPECT_EQ(run.format, Format::kKeras) << separator;
    EXPECT_EQ(points(run, Role::kLoss), "0:1.5 1:1.25 2:1.125");
    EXPECT_EQ(points(run, Role::kValidationLoss), "1:1.375");
    EXPECT_EQ(summarize(run, {}).epochs_done, 3);
    EXPECT_EQ(run.skipped.count, 0);
  }
}

TEST(Ultralytics, SumsThePartsAndCountsEpochsInBothLayouts) {
  for (const std::string_view log : {kOldUltralytics, kNewUltralytics}) {
    const Summary summary = summary_of(log);
    EXPECT_EQ(summary.format, Format::kUltralytics);
    EXPECT_EQ(summary.epochs_done, 2);
    EXPECT_EQ(summary.loss->value, 3);
    EXPECT_THAT(summary.loss->parts, ElementsAre("train/box_loss", "train/cls_loss"));
    EXPECT_EQ(summary.best_val_loss->value, 2.75);
    EXPECT_EQ(summary.learning_rate->value, 0.02);
  }
  EXPECT_EQ(summary_of(kNewUltralytics).elapsed_seconds, 61);
  EXPECT_EQ(summary_of(kOldUltralytics).elapsed_seconds, std::nullopt);
  const auto classifier = read("epoch,train/loss,metrics/accuracy_top1,lr/pg0\n1,2,0.5,0.01\n");
  EXPECT_EQ(points(classifier, Role::kValidationAccuracy), "1:0.5");
}

TEST(Csv, SumsPartsThatComeInRowsOfTheirOwnUnlessItHasTheWhole) {
  EXPECT_EQ(points(read(kSparseParts), Role::kLoss), "0:3 1:7 2:17 3:21");
  EXPECT_EQ(points(read("step,d_loss,g_loss,loss,loss_scale\n0,1,2,9,1024\n"), Role::kLoss), "0:9");
}

TEST(Csv, ReadsTheSameAsPeopleSaveIt) {
  for (const std::string_view log : {
           "\uFEFFepoch,loss,val_loss\r\n0,1.5,1234.5\r\n\r\n,,\r\n1,0.25,2",
           "epoch,loss,val_loss\r0,1.5,1234.5\r1,0.25,2\r",
           "Training loss, by epoch\nEpoch ; Loss ; Val Loss\n0;1,5;1.234,5\nEpoch 1, loss fell\n1;0,25;2\n",
           "\"EPOCH\",\"LOSS\",\"VAL_LOSS\",\n\"0\",\"1,5\",\"1234,5\",\nepoch,loss,val_loss\n1,\"0,25\",2\n",
           ",epoch,loss,val_loss,note\n0,0,1.5,\"1,234.5\",\"a \"\"b\"\", c\"\n1,1.0,2.5E-01,2\n",
           "epoch\u00A0,\u00A0loss,\u00A0val_loss\n0,1.5,1234.5\n1,0.25,2\n",
           "Epoch,Loss,ValLoss\n0,1.5,1234.5\n1,0.25,2\n",
           "epoch\tloss\tval_loss\n0\t1,500\t1234,5\n1\t0,250\t2\n",
       }) {
    const auto run = read(log);
    EXPECT_EQ(run.format, Format::kKeras) << log;
    EXPECT_EQ(points(run, Role::kLoss), "0:1.5 1:0.25") << log;
    EXPECT_EQ(points(run, Role::kValidationLoss), "0:1234.5 1:2") << log;
    EXPECT_TRUE(run.doubts.empty()) << log;
  }
  EXPECT_EQ(read("My run\nepoch,loss\n0,1\nsaved\n1,oops\n").skipped.count, 3);
}

TEST(Csv, SaysWhenANumberIsAmbiguous) {
  EXPECT_THAT(read("step\tloss\n1,000\t2,500\n").doubts, ElementsAre(HasSubstr("Line 2 has \"2,500\"")));
  EXPECT_EQ(points(read("step;loss\n1.000;0,5\n"), Role::kLoss), "1000:0.5");
  EXPECT_EQ(points(read("step,loss\n10.000,0.500\n"), Role::kLoss), "10:0.5");
  EXPECT_EQ(points(read("step\tloss\n0.000\t1.000\n10.000\t0.500\n"), Role::kLoss), "0:1 10:0.5");
  EXPECT_TRUE(read("step;loss\n1;1,234\n").doubts.empty());
  EXPECT_THAT(read("epoch,loss\n0,1,5\n").doubts, ElementsAre(HasSubstr("decimal commas")));
}

TEST(Csv, TakesNoLossFromTheBeginningOfANumber) {
  const std::string log = "epoch,loss,val_loss\n0,2,0.5\n1,1,";
  for (const char* cut : {"0", "0.", "1.", "2.5e-"}) {
    EXPECT_EQ(points(read(log + cut), Role::kValidationLoss), "0:0.5") << cut;
  }
  EXPECT_EQ(points(read(log + "0\n"), Role::kValidationLoss), "0:0.5 1:0");
}

TEST(Events, ASecondStartDropsPointsAtOrAfterItsStep) {
  const auto run = read(restarted_events());
  EXPECT_EQ(points(run, Role::kLoss), "1:4 2:2");
  EXPECT_EQ(points(run, Role::kValidationLoss), "1:9 2:8");
  EXPECT_EQ(run.rows.size(), 3);
  EXPECT_EQ(run.facts.elapsed_seconds, 11);
  const std::string first_start = version_event(1) + scalar_event(2, 5, "loss", 1) + start_event(3, 0);
  EXPECT_EQ(points(read(first_start), Role::kLoss), "5:1");
}

TEST(Events, PassesDamagedAndHalfWrittenRecords) {
  const auto loss = [](int step) { return scalar_event(step, step, "loss", static_cast<float>(step)); };
  std::string bad_data = loss(2);
  std::string bad_length = loss(4);
  bad_data[20] ^= 1;
  bad_length[1] ^= 1;
  const auto run = read(loss(1) + bad_data + loss(3) + bad_length + loss(5) + loss(6).substr(0, 20) + loss(7) +
                        loss(8).substr(0, 30));
  EXPECT_EQ(points(run, Role::kLoss), "1:1 3:3 5:5 7:7");
  EXPECT_EQ(run.skipped.count, 3);
}

TEST(LogReader, KnowsWhatIsNoLog) {
  for (const std::string_view text : std::initializer_list<std::string_view>{
           "Each step has a loss\nof some kind.\n", "name,age\nAda,36\n", "year,profit,loss\n2020,5,1\n",
           "epoch,degrees\n1700000000,21.5\n", R"({"timestamp": 1700000000, "status": 200})",
           "{\n  \"hidden_size\": 8\n}\n", "{\"hidden_size\": 8}", R"([{"loss": 1}, {"loss": 2}])",
           "{\"text\": \"a\", \"label\": 1, \"model\": \"b\"}\n", std::string_view("GGUF\3\0\0\0\0\0\0\0\0", 13)}) {
    RunBuilder builder;
    LogReader reader(builder);
    reader.feed(text);
    reader.finish();
    EXPECT_TRUE(reader.is_foreign()) << text;
  }
}

std::string everything_in(const runlog::Run& run) {
  std::string text = to_json(summarize(run, {})).dump(-1, ' ', false, Json::error_handler_t::replace);
  for (const Series& series : run.series) text += series.name() + points(run, &series);
  for (const Skipped::Line& line : run.skipped.first) text += std::to_string(line.number) + line.text;
  return text + points(run, Role::kLoss) + points(run, Role::kValidationLoss);
}

TEST(LogReader, EndsInTheSameStateWhereverTheBytesAreCut) {
  std::mt19937 random(6);
  const std::string events = restarted_events();
  const std::string marked = "\xEF\xBB\xBF" + std::string(kTrainerState);
  for (const std::string_view clean :
       {kEpochJsonl, kTrainerState, kTrainerConsole, kLlamaFactory, kLightning, kKeras, kOldUltralytics,
        kNewUltralytics, kSparseParts, std::string_view(events), std::string_view(marked)}) {
    for (int trial = 0; trial < 100; ++trial) {
      // The later trials also end anywhere, and have a byte changed.
      std::string log(trial < 50 ? clean : clean.substr(0, 1 + random() % clean.size()));
      if (trial >= 50) log[random() % log.size()] = clean[random() % clean.size()];
      RunBuilder builder;
      LogReader reader(builder);
      for (std::size_t start = 0, size = 0; start < log.size(); start += size) {
        size = 1 + random() % (1 + trial % 50 * 3);
        reader.feed(std::string_view(log).substr(start, size));
      }
      reader.finish();
      const auto whole = read(log);
      ASSERT_EQ(everything_in(builder.run()), everything_in(whole)) << log;
      ASSERT_TRUE(builder.run().rows == whole.rows) << log;
    }
  }
}

}  // namespace
}  // namespace assay::runlog::test
