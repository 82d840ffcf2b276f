// Logs for tests, each shaped as its writer shapes it, and ways to read them.
#pragma once

#include <fmt/format.h>

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "runlog/log_reader.h"
#include "runlog/summary.h"

namespace assay::runlog::test {

inline Run read(std::string_view log) {
  RunBuilder builder;
  LogReader reader(builder);
  reader.feed(log);
  reader.finish();
  return builder.run();
}

inline Summary summary_of(std::string_view log, const Activity& activity = {}) {
  return summarize(read(log), activity);
}

// "step:value step:value", with epochs where there are no steps.
inline std::string points(const Run& run, const Series* series) {
  std::string text;
  for (std::size_t point = 0; series != nullptr && point < series->size(); ++point) {
    const Row& row = run.rows.at(series->row(point));
    const double place = row.step() ? static_cast<double>(*row.step()) : row.epoch().value_or(-1);
    text += fmt::format("{}{}:{}", point > 0 ? " " : "", place, series->values()[point]);
  }
  return text;
}

inline std::string points(const Run& run, Role role) { return points(run, run.find(role)); }

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// Bit by bit, as the definition has it.
inline std::string checksum(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82F63B78 : 0);
  }
  return bytes_of(std::rotr(~crc, 15) + 0xA282EAD8);
}

inline std::string record(const std::string& data) {
  const std::string length = bytes_of<std::uint64_t>(data.size());
  return length + checksum(length) + data + checksum(data);
}

// A protobuf field of under 128 bytes.
inline std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

// The step is under 128.
inline std::string event(double time, int step, const std::string& what) {
  return record('\x09' + bytes_of(time) + '\x10' + static_cast<char>(step) + what);
}

inline std::string version_event(double time) { return event(time, 0, field(3, "brain.Event:2")); }
inline std::string start_event(double time, int step) { return event(time, step, field(7, "\x08\x01")); }

inline std::string scalar_event(double time, int step, const std::string& tag, float value) {
  return event(time, step, field(5, field(1, field(1, tag) + '\x15' + bytes_of(value))));
}

inline constexpr std::string_view kEpochJsonl =
    R"({"model_name": "caf\u00e9-net", "optimizer": "AdamW", "batch_size": 32, "total_epochs": 5}
{"epoch": 1, "train_loss": 2.0, "val_loss": 2.5, "train_acc": 0.25, "val_acc": 0.125, "learning_rate": 0.01, "duration_secs": 10}
Saving a checkpoint
{"epoch": 2, "train_loss": 1.0, "val_loss": 1.5, "train_acc": 0.5, "val_acc": 0.25, "learning_rate": 0.005, "duration_secs": 20, "f1": 0.75, "notes": {"a": [1, "}"]}}
{"epoch": 3, "train_loss": 0.5, "val_loss": 1.75, "train_acc": 0.75, "val_acc": 0.25, "learning_rate": 0.001, "duration_secs": 20}
)";

inline constexpr std::string_view kTrainerState = R"({
  "best_metric": null,
  "best_model_checkpoint": "out/\"{[",
  "epoch": 1.25,
  "global_step": 25,
  "log_history": [
    {
      "epoch": 0.5,
      "grad_norm": NaN,
      "learning_rate": 5e-05,
      "loss": 2.5,
      "step": 10
    },
    {"epoch": 1.0, "learning_rate": 4e-05, "loss": 1.5, "step": 20},
    {"epoch": 1.0, "eval_loss": 1.75, "eval_runtime": 3.5, "step": 20}
  ],
  "max_steps": 40,
  "num_train_epochs": 2,
  "stateful_callbacks": {"TrainerControl": {"args": {"should_log": false}, "attributes": {}}},
  "train_batch_size": 8
}
)";

inline constexpr std::string_view kTrainerConsole =
    "Some weights were not initialized\n"
    "\rMap: 100%|██████████| 64/64 [00:00<00:00, 900.00 examples/s]\n"
    "\r  0%|          | 0/40 [00:00<?, ?it/s]\r 25%|██▌       | 10/40 [00:05<00:15,  2.00it/s]\r          \r"
    "{'loss': 2.5, 'grad_norm': nan, 'learning_rate': 5e-05, 'epoch': 0.5}\n"
    "\r 50%|█████     | 20/40 [00:10<00:10,  2.00it/s]"
    "{'loss': '1.5', 'grad_norm': np.float64(0.5), 'learning_rate': '4e-05', 'epoch': '1'}\n"
    "\n\r100%|██████████| 4/4 [00:01<00:00,  4.00it/s]\x1b[A\n\r          \r\x1b[A"
    "{'eval_loss': '1.75', 'eval_runtime': '1', 'epoch': '1'}\n"
    "\r 52%|█████▎    | 21/40 [00:12<00:09,  2.00it/s]\n";

inline constexpr std::string_view kLlamaFactory =
    R"({"current_steps": 10, "total_steps": 90, "loss": 3.0, "lr": 0.5, "epoch": 0.25, "elapsed_time": "0:01:00", "remaining_time": "2 days, 0:00:00"}
{"current_steps": 20, "total_steps": 90, "loss": 2.5, "lr": 0.5, "epoch": 0.5, "elapsed_time": "0:02:00", "remaining_time": "2 days, 0:00:00"}
{"current_steps": 30, "total_steps": 90, "loss": 2.25, "lr": 0.5, "epoch": 0.75, "elapsed_time": "0:03:00", "remaining_time": "2 days, 0:00:00"}
{"current_steps": 30, "total_steps": 90, "eval_loss": 0.5, "epoch": 0.75, "elapsed_time": "0:03:30", "remaining_time": "2 days, 0:00:00"}
{"current_steps": 40, "total_st{"current_steps": 20, "total_steps": 90, "loss": 2.0, "lr": 0.25, "epoch": 0.5, "elapsed_time": "0:01:00", "remaining_time": "2 days, 0:00:00"}
{"current_steps": 20, "total_steps": 90, "loss": null, "eval_loss": 2.125, "epoch": 0.5, "elapsed_time": "1 day, 0:08:23", "remaining_time": "2 days, 0:00:01", "throughput": 1200.5}
)";

inline constexpr std::string_view kLightning =
    "epoch,lr-Adam,step,train_loss_epoch,train_loss_step,val_loss_epoch,val_loss_step\r\n"
    ",0.001,49,,,,\r\n0,,49,,2.0,,\r\n0,,99,,1.5,,\r\n,,0,,,,1.0\r\n,,1,,,,2.5\r\n0,,99,,,1.75,\r\n0,,99,1.75,,,\r\n"
    "1,,149,,1.25,,\r\n,,2,,,,1.5\r\n";

inline constexpr std::string_view kKeras =
    "epoch;accuracy;loss;val_accuracy;val_loss\r\n0;0.5;1.5;NA;NA\r\n1;0.75;1.25;0.5;1.375\r\n2;0.875;1.125;NA;NA\r\n";

inline constexpr std::string_view kOldUltralytics =
    "       epoch,  train/box_loss,  train/cls_loss,  metrics/mAP50(B),  val/box_loss,  val/cls_loss,  lr/pg0\n"
    "           0,             1.5,             2.5,              0.25,          1.25,             2,    0.01\n"
    "           1,               1,               2,               0.5,          1.25,           1.5,    0.02\n";

inline constexpr std::string_view kNewUltralytics =
    "epoch,time,train/box_loss,train/cls_loss,metrics/mAP50(B),val/box_loss,val/cls_loss,lr/pg0\n"
    "1,30.5,1.5,2.5,0.25,1.25,2,0.01\n2,61,1,2,0.5,1.25,1.5,0.02\n";

// Its parts come in rows of their own, and it restarts.
inline constexpr std::string_view kSparseParts =
    "step,d_loss,g_loss\n0,1,\n0,,2\n1,3,\n1,,4\n2,5,\n2,,6\n3,7,\n2,8,\n2,,9\n3,10,\n3,,11\n";

inline std::string restarted_events() {
  std::string log = version_event(100) + start_event(100, 0);
  for (int step = 1; step <= 4; ++step) {
    log += scalar_event(100 + step, step, "train/loss", 8.0F / static_cast<float>(1 << step));
    log += scalar_event(100 + step, step, "eval/loss", static_cast<float>(10 - step));
  }
  return log + start_event(110, 3) + scalar_event(111, 3, "grad_norm", 7);
}

}  // namespace assay::runlog::test
