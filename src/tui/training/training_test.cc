#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <ftxui/screen/string.hpp>
#include <random>
#include <semaphore>
#include <sstream>
#include <thread>

#include "tui/training/plot.h"
#include "tui/training/watch_view.h"
#include "tui/training/wording.h"

namespace assay::tui {
namespace {

namespace fs = std::filesystem;
using Texts = std::vector<std::string>;

constexpr Size kSmall{80, 24};
constexpr Size kLarge{200, 60};

// `steps` of 200, with a validation at every twentieth.
std::string log_of(int steps, double scale = 1) {
  std::string log = R"({"model": "tiny-llama", "optimizer": "AdamW", "batch_size": 8, "total_steps": 200, )"
                    R"("total_epochs": 2})"
                    "\n";
  for (int step = 1; step <= steps; ++step) {
    log += fmt::format(R"({{"step": {}, "epoch": {}, "elapsed": {}, "loss": {}, "lr": 2.5e-5, "grad_norm": {})", step,
                       step / 100.0, step * 3, scale * 100 / (step + 25), step % 7);
    if (step % 20 == 0)
      log += fmt::format(R"(, "val_loss": {}, "val_acc": {})", scale * 120 / (step + 20), step / 400.0);
    log += "}\n";
  }
  return log;
}

class Training : public testing::TestWithParam<Size> {
 protected:
  Training() {
    std::string pattern = (fs::temp_directory_path() / "watch-XXXXXX").string();
    folder_ = mkdtemp(pattern.data());
  }
  ~Training() override { fs::remove_all(folder_); }

  void append(const std::string& name, std::string_view text) const {
    fs::create_directories((folder_ / name).parent_path());
    std::ofstream(folder_ / name, std::ios::app) << text;
  }

  void open(const Texts& names) {
    Texts paths;
    for (const std::string& name : names) paths.push_back((folder_ / name).string());
    view_.reset();
    view_.emplace(logs_.emplace(paths), [this] { ++quits_; });
    logs_->poll();
    rows();
  }

  void watch(std::string_view text) {
    append("log.jsonl", text);
    open({"log.jsonl"});
  }

  void type(std::string_view bytes) {
    for (const Key& key : KeyReader().read(bytes)) view_->press(key);
  }

  Texts rows(Size size = GetParam()) {
    ftxui::Screen screen(size.width, size.height);
    ftxui::Render(screen, view_->draw(size));
    Texts texts(size.height);
    for (int y = 0; y < size.height; ++y) {
      for (int x = 0; x < size.width; ++x) {
        const std::string& glyph = screen.at(x, y);
        texts[y] += glyph.empty() ? " " : glyph;
        if (glyph.size() > 1 && ftxui::string_width(glyph) == 2) ++x;
      }
    }
    return texts;
  }

  // Whether each of `wanted` is on one row, with its parts, which `*` separates, in that order.
  testing::AssertionResult shows(const Texts& wanted) {
    const Texts texts = rows();
    for (const std::string& pattern : wanted) {
      const auto matches = [&](const std::string& row) {
        std::istringstream parts(pattern);
        std::size_t at = 0;
        for (std::string part; std::getline(parts, part, '*'); at += part.size()) {
          at = row.find(part, at);
          if (at == std::string::npos) return false;
        }
        return true;
      };
      if (std::ranges::any_of(texts, matches)) continue;
      auto failure = testing::AssertionFailure() << "no \"" << pattern << "\" in\n";
      for (const std::string& row : texts) failure << row << "\n";
      return failure;
    }
    return testing::AssertionSuccess();
  }

  fs::path folder_;
  std::optional<Watchlist> logs_;
  std::optional<WatchView> view_;
  int quits_ = 0;
};

INSTANTIATE_TEST_SUITE_P(, Training, testing::Values(kSmall, kLarge),
                         [](const auto& size) { return fmt::format("{}x{}", size.param.width, size.param.height); });

TEST_P(Training, WaitsForALogAndGuessesNothing) {
  open({"log.jsonl"});
  EXPECT_TRUE(
      shows({"○ idle", "Waiting for a log at", "Epoch –*Step –", "elapsed – · left –", "Model*–", "No rows yet"}));
  append("log.jsonl", log_of(100));
  logs_->search();
  logs_->poll();
  EXPECT_TRUE(shows({"● running", "100 of 200"}));
}

TEST_P(Training, ShowsARunningRun) {
  watch(log_of(100));
  EXPECT_TRUE(shows({"log.jsonl*● running", "Epoch ■*·* 1 of 2 50%*Step ■*·* 100 of 200 50%", "0.8 ↓*1 ↓*1 at step 100",
                     "–*0.25 ↑*2.5e-5 →", "elapsed 5m 00s · left 5m 00s", "training · • validation · by step",
                     "step*epoch*loss*val loss", " 100 * 1 * 0.8 * 1 ", "Model*tiny-llama", "Optimiser*AdamW",
                     "Batch size*8", "q quit"}));
  EXPECT_FALSE(shows({"skipped"}));
  EXPECT_FALSE(shows({"▲"}));
}

TEST_P(Training, ShowsACompletedRun) {
  watch(log_of(200));
  EXPECT_TRUE(shows({"✓ completed", "200 of 200 100%", "elapsed 10m 00s · left 0 s"}));
}

TEST_P(Training, SaysThatTheLossIsNaN) {
  watch(log_of(50) + R"({"step": 51, "loss": NaN})" + "\n");
  EXPECT_TRUE(shows({"✗ failed", "▲ The loss is NaN", "┤*×", "× NaN or inf", " 51 *NaN"}));
  append("broken.csv", "step,loss\n1,nan\n2,inf\n");
  open({"broken.csv"});
  EXPECT_TRUE(shows({"Every value is NaN or infinite.", " 2 *inf"}));
}

TEST_P(Training, SaysThatALossIsASumAndWhatItSkipped) {
  watch("epoch,train/box_loss,train/cls_loss\n1,2,1\nout of memory, trying again\n2,1.5,0.75\n");
  EXPECT_TRUE(shows({"2.25 ↓", "the sum of train/box_loss + train/cls_loss", "1 line skipped"}));
  type("d");
  EXPECT_TRUE(shows({"3: out of memory, trying again"}));
}

TEST_P(Training, KeysChooseTheCurves) {
  watch(log_of(100));
  type("c");
  const auto picture = [&] {
    const Texts texts = rows();
    return Texts(texts.end() - 14, texts.end() - 3);
  };
  const Texts plain = picture();
  type("sss");
  EXPECT_TRUE(shows({"Loss*smoothed 0.99"}));
  EXPECT_NE(picture(), plain);
  type("sl");
  EXPECT_TRUE(shows({"Loss*log scale"}));
  EXPECT_NE(picture(), plain);
  type("l");
  EXPECT_EQ(picture(), plain);
  type("v");
  EXPECT_FALSE(shows({"•"}));
  type("Ml");
  EXPECT_TRUE(shows({"grad_norm*metric 4 of 4", "≤ 0 left out"}));
  type("mm");
  EXPECT_TRUE(shows({"Accuracy*metric 2 of 4"}));
}

TEST_P(Training, TheHistoryFollowsItsEndUntilScrolled) {
  watch(log_of(100));
  type("h");
  append("log.jsonl", R"({"step": 101, "loss": 0.777})"
                      "\n");
  logs_->poll();
  EXPECT_TRUE(shows({" 101 *0.777"}));
  type("\x1b[H");
  append("log.jsonl", R"({"step": 102, "loss": 0.776})"
                      "\n");
  logs_->poll();
  EXPECT_TRUE(shows({" 1 * 0.01 * 3.8462", "102 rows"}));
  type("\x1b[F");
  EXPECT_TRUE(shows({" 102 *0.776"}));
}

TEST_P(Training, OverlaidRunsDifferWithoutColour) {
  append("runs/slow/log.jsonl", log_of(100, 2));
  open({"runs", "runs/slow/log.jsonl"});
  append("runs/fast/log.jsonl", log_of(200));
  EXPECT_TRUE(logs_->search());
  EXPECT_FALSE(logs_->search());
  logs_->poll();
  EXPECT_TRUE(shows({"A fast*▸B slow", "B slow (2 of 2)*running"}));
  type("rv");
  EXPECT_TRUE(shows({"▸A fast*B slow", "A fast (1 of 2)*completed"}));
  // The letters also stand on the curves, to the right of the axis.
  for (const char* letter : {"A", "B"}) {
    EXPECT_TRUE(shows({fmt::format("┤*{}", letter)}) || shows({fmt::format("│       │*{}", letter)})) << letter;
  }
}

TEST_P(Training, ManyRunsComeInPages) {
  for (int run = 1; run <= 8; ++run) append(fmt::format("seed-{}.jsonl", run), log_of(20, run));
  open({""});
  EXPECT_TRUE(shows({"F seed-6"}));
  EXPECT_FALSE(shows({"seed-7"}));
  type("R");
  EXPECT_TRUE(shows({"A seed-7*▸B seed-8", "(8 of 8)"}));
}

TEST_P(Training, AFileThatIsNoLogSaysSoBesideTheOthers) {
  append("notes.txt", "Buy milk and bread.\n");
  open({"notes.txt"});
  logs_->poll();
  EXPECT_NE(logs_->refusal().find("not a training log"), std::string::npos);
  append("log.jsonl", log_of(20));
  open({"notes.txt", "log.jsonl"});
  logs_->poll();
  EXPECT_EQ(logs_->refusal(), "");
  EXPECT_TRUE(shows({"✗ unreadable", "TensorBoard"}));
}

TEST_P(Training, HostileNamesStayTextAndAnySizeDraws) {
  const std::string name = "\x1b[2J\xff\n{}日本語" + std::string(150, 'x');
  append(name + "1", R"({"step": 1, "loss": 1e308, "model": "\u001b]0;a\u0007b", "\u009b31m日本語": -1e308})"
                     "\n\x1b[1mnoise\n"
                     R"({"step": 2, "loss": -1e308, "val_loss": 5e-324, "\u009b31m日本語": 3})"
                     "\n");
  append(name + "2", log_of(40));
  open({name + "1", name + "2", "absent"});
  std::mt19937 random(6);
  for (int round = 0; round < 150; ++round) {
    type(std::string(1, "mmrslvchd?"[random() % 10]));
    const Size size = round % 10 == 0 ? GetParam() : Size{int(random() % 50), int(random() % 26)};
    const Texts texts = rows(size);
    for (const std::string& row : texts) {
      ASSERT_TRUE(std::ranges::none_of(row, [](unsigned char byte) { return byte < 0x20 || byte == 0xFF; })) << row;
      ASSERT_EQ(row.find("\xC2\x9B"), std::string::npos);
      ASSERT_EQ(ftxui::string_width(row), size.width) << row;
    }
    if (size.width >= 20 && size.height > 0) {
      ASSERT_TRUE(texts.back().ends_with("q quit ")) << texts.back();
    }
  }
}

TEST_P(Training, HelpComesAndGoesAndQuits) {
  watch(log_of(20));
  type("?");
  EXPECT_TRUE(shows({"Keys", "log scale"}));
  type("x");
  EXPECT_TRUE(shows({"History"}));
  type("q\x03");
  EXPECT_EQ(quits_, 2);
}

TEST_P(Training, DrawsWhileAnotherThreadFollows) {
  watch(log_of(20));
  std::counting_semaphore<> changes(0);
  const std::jthread follower([&](const std::stop_token& stop) { logs_->follow(stop, [&] { changes.release(); }); });
  append("log.jsonl", R"({"step": 21, "loss": 2})"
                      "\n");
  while (!shows({"21 of 200"})) ASSERT_TRUE(changes.try_acquire_for(std::chrono::seconds(60)));
}

TEST_P(Training, AScaleHoldsEveryValueAndASpikeSurvives) {
  std::mt19937 random(GetParam().width);
  for (int round = 0; round < 20; ++round) {
    const double size = std::pow(10, static_cast<int>(random() % 16) - 8);
    const int spike = static_cast<int>(random() % 500);
    std::string log = "step,loss\n";
    for (int step = 0; step < 500; ++step)
      log += fmt::format("{},{}\n", step, size * (step == spike ? 9 : 1 + random() % 100 / 100.0));
    append(std::to_string(round), log);
    Watchlist watched({(folder_ / std::to_string(round)).string()});
    const Logs logs = watched.read_to_end();
    const Plot plot = plot_of(logs, {.metric = metrics_of(logs).front(), .width = 20});
    const runlog::Point top = std::ranges::max(plot.traces.at(0).points, {}, &runlog::Point::y);
    EXPECT_EQ(top.x, spike);
    EXPECT_LE(plot.y.low, size * 1.01);
    EXPECT_GE(plot.y.high, size * 8.999);
    EXPECT_LE(plot.y.high - plot.y.low, size * 12);
    EXPECT_NEAR(std::stod(plot.y_label(plot.y.high)), plot.y.high, size * 1e-9);
  }
}

TEST(TrainingWords, ValuesKeepTheirDigits) {
  const std::pair<double, const char*> cases[] = {
      {1.5999, "1.5999"},   {0.0646361, "0.064636"}, {1e-4, "1e-4"}, {-2.5e-5, "-2.5e-5"},
      {123456.7, "123457"}, {1e10, "1e10"},          {-0.0, "0"},    {NAN, "NaN"},
      {-INFINITY, "-inf"}};
  for (const auto& [value, text] : cases) EXPECT_EQ(show_value(value), text);
}

}  // namespace
}  // namespace assay::tui
