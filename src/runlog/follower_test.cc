#include "runlog/follower.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <chrono>
#include <cstdlib>
#include <fstream>

#include "base/test_wait.h"
#include "runlog/test_logs.h"

namespace assay::runlog::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Following : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "runlog-XXXXXX";
    ASSERT_NE(::mkdtemp(name.data()), nullptr);
    folder_ = name;
  }
  void TearDown() override { fs::remove_all(folder_); }

  void write(const fs::path& name, std::string_view bytes, std::ios::openmode mode = std::ios::trunc) const {
    fs::create_directories((folder_ / name).parent_path());
    std::ofstream(folder_ / name, mode | std::ios::binary) << bytes;
  }
  void append(const fs::path& name, std::string_view bytes) const { write(name, bytes, std::ios::app); }
  void age(const fs::path& name) const { fs::last_write_time(folder_ / name, fs::file_time_type::clock::now() - 1h); }
  Follower follow(const fs::path& name) const { return Follower(find_logs(folder_ / name).at(0)); }

  std::vector<std::string> found() const {
    std::vector<std::string> files;
    for (const Source& source : find_logs(folder_)) {
      std::string names;
      for (const fs::path& file : files_of(source)) names += file.lexically_relative(folder_).string() + ' ';
      files.push_back(names);
    }
    return files;
  }

  static std::string losses(Follower& follower) {
    follower.poll();
    return points(follower.run(), Role::kLoss);
  }

  // A folder is listed only now and then, and at least once a minute.
  static void await_change(Follower& follower) {
    wait_until([&] { return follower.poll(); }, 70s);
  }

  fs::path folder_;
};

TEST_F(Following, WaitsForAFileAndForTheEndOfALine) {
  Follower follower = follow("log");
  EXPECT_FALSE(follower.poll());
  EXPECT_EQ(follower.summary().status, Status::kIdle);
  write("log", "epoch,loss\n0,2\n1,1.");
  await_change(follower);
  EXPECT_EQ(losses(follower), "0:2");
  EXPECT_FALSE(follower.poll());
  append("log", "5\n");
  EXPECT_EQ(losses(follower), "0:2 1:1.5");
}

TEST_F(Following, TakesALastLineWithoutALineFeedOnce) {
  write("objects", R"({"step": 1, "loss": 2})");
  Follower objects = follow("objects");
  EXPECT_EQ(losses(objects), "1:2");
  append("objects", "\n{\"step\": 2, \"loss\": 1}\n");
  EXPECT_EQ(losses(objects), "1:2 2:1");

  write("table", "epoch,loss\n0,2\n1,1");
  age("table");
  Follower table = follow("table");
  EXPECT_EQ(losses(table), "0:2 1:1");
  append("table", ".5\n");
  EXPECT_EQ(losses(table), "0:2 1:1.5");
}

TEST_F(Following, StartsAgainWhenTheFileIsRewrittenOrReplaced) {
  write("log", "step,loss\r\n0,2\r\n1,1\r\n");
  Follower follower = follow("log");
  EXPECT_EQ(losses(follower), "0:2 1:1");
  write("log", "step,val_loss,loss\r\n0,,2\r\n1,,1\r\n1,3,\r\n");
  EXPECT_EQ(losses(follower), "0:2 1:1");
  EXPECT_EQ(follower.summary().val_loss->value, 3);
  write("log", "step,loss\n5,70\n");
  EXPECT_EQ(losses(follower), "5:70");
  write("log", "step,loss\n5,80\n");
  age("log");
  EXPECT_EQ(losses(follower), "5:80");
  fs::remove(folder_ / "log");
  EXPECT_EQ(losses(follower), "5:80");
  write("log", kEpochJsonl);
  EXPECT_EQ(losses(follower), "1:2 2:1 3:0.5");
}

TEST_F(Following, NeverShowsHalfOfARewrittenState) {
  write("state", R"({"global_step": 5, "log_history": [{"loss": 9, "step": 5}]})");
  Follower follower = follow("state");
  EXPECT_EQ(losses(follower), "5:9");
  write("state", kTrainerState.substr(0, 300));
  EXPECT_EQ(losses(follower), "5:9");
  append("state", kTrainerState.substr(300));
  EXPECT_EQ(losses(follower), "10:2.5 20:1.5");
  EXPECT_EQ(follower.summary().step, 25);
}

TEST_F(Following, TellsAStallFromTheFilesTime) {
  write("log", kEpochJsonl);
  age("log");
  Follower follower = follow("log");
  follower.poll();
  EXPECT_EQ(follower.summary().status, Status::kStalled);
  append("log", "{\"epoch\": 4, \"train_loss\": 0.25}\n");
  follower.poll();
  EXPECT_EQ(follower.summary().status, Status::kRunning);
}

TEST_F(Following, ReadsAPipeWithoutWaitingForIt) {
  ASSERT_EQ(::mkfifo((folder_ / "pipe").c_str(), 0600), 0);
  Follower follower = follow("pipe");
  EXPECT_FALSE(follower.poll());
  std::ofstream pipe(folder_ / "pipe");
  pipe << "Loading the model\n" << std::flush;
  EXPECT_EQ(losses(follower), "");
  pipe << "epoch,loss\n0,2\n1,1" << std::flush;
  EXPECT_EQ(losses(follower), "0:2");
  pipe.close();
  EXPECT_EQ(losses(follower), "0:2 1:1");
  EXPECT_FALSE(follower.poll());
}

TEST_F(Following, RefusesWhatIsNoLogInOneSentence) {
  write("notes", "Buy milk.\n");
  write("short", "Hi\n");
  write("wide", std::string_view("\xFF\xFE"
                                 "e\0p\0o\0c\0h\0",
                                 12));
  EXPECT_THAT([&] { follow("notes").poll(); }, ThrowsMessage<InputError>(HasSubstr("TensorBoard events.")));
  EXPECT_THROW(follow("short").poll(), InputError);
  EXPECT_THAT([&] { follow("notes").read_to_end(); }, ThrowsMessage<InputError>(HasSubstr("not a training log")));
  EXPECT_THAT([&] { follow("wide").read_to_end(); }, ThrowsMessage<InputError>(HasSubstr("save it as UTF-8")));
  EXPECT_THAT([&] { follow("").read_to_end(); }, ThrowsMessage<InputError>(HasSubstr("holds no training log")));
  EXPECT_THAT([&] { follow("absent").read_to_end(); }, ThrowsMessage<InputError>(HasSubstr("does not exist")));
}

TEST_F(Following, FindsEachRunOfAFolderOnce) {
  write("a/version_0/metrics.csv", kLightning);
  write("b/checkpoint-9/trainer_state.json", kTrainerState);
  write("b/checkpoint-10/trainer_state.json", kTrainerState);
  write("b/checkpoint-99/trainer_state.json", kTrainerState);
  age("b/checkpoint-99/trainer_state.json");
  write("b/runs/today/events.out.tfevents.1", restarted_events());
  write("b/config.json", "{\n  \"hidden_size\": 8\n}\n");
  write("b/eval_results.json", R"({"epoch": 2, "eval_loss": 1})");
  write("b/model.safetensors", std::string(1000, '\0'));
  write("b/data.jsonl", "{\"text\": \"a\"}\n");
  write("c/trainer_log.jsonl", kLlamaFactory);
  write("c/trainer_state.json", kTrainerState);
  write("d/train/events.out.tfevents.1", restarted_events());
  write("d/validation/events.out.tfevents.2", restarted_events());
  fs::create_directory_symlink(folder_, folder_ / "latest");
  EXPECT_THAT(found(),
              ElementsAre("a/version_0/metrics.csv ", "b/checkpoint-10/trainer_state.json ", "c/trainer_log.jsonl ",
                          "d/train/events.out.tfevents.1 d/validation/events.out.tfevents.2 "));
}

TEST_F(Following, GoesOnToTheNextCheckpoint) {
  Follower follower = follow("");
  EXPECT_FALSE(follower.poll());
  write("checkpoint-5/trainer_state.json", R"({"global_step": 5, "log_history": [{"loss": 9, "step": 5}]})");
  await_change(follower);
  EXPECT_EQ(follower.summary().step, 5);
  write("checkpoint-25/trainer_state.json", kTrainerState);
  await_change(follower);
  EXPECT_EQ(follower.summary().step, 25);
}

TEST_F(Following, MergesTheEventFilesOfARun) {
  const auto epoch = [](double time, int step, float loss) { return scalar_event(time, step, "epoch_loss", loss); };
  write("train/events.out.tfevents.1", version_event(1) + epoch(2, 0, 4) + epoch(4, 1, 3) + epoch(6, 2, 2));
  write("validation/events.out.tfevents.1", start_event(2.5, 0) + epoch(3, 0, 5) + epoch(5, 1, 6) + epoch(7, 2, 7));
  Follower follower = follow("");
  EXPECT_EQ(losses(follower), "0:4 1:3 2:2");
  EXPECT_EQ(follower.summary().rows, 3);
  EXPECT_EQ(follower.summary().epochs_done, 3);
  write("train/events.out.tfevents.2", version_event(8) + epoch(9, 1, 1));
  await_change(follower);
  EXPECT_EQ(losses(follower), "0:4 1:1");
  EXPECT_EQ(points(follower.run(), Role::kValidationLoss), "0:5");
}

}  // namespace
}  // namespace assay::runlog::test
