// The commands, each with its options as plain values. A command gives its exit status, or throws `InputError`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "format/data_type.h"

namespace assay {

// `automatic` is a GPU that the model fits, else the CPU.
enum class DeviceKind { cpu, cuda, automatic };

// How to load and run a model. What is absent is worked out from the model and the machine.
struct ModelOptions {
  std::string model;
  std::optional<DataType> quant;
  DataType kv_type = DataType::f16;
  std::optional<DeviceKind> device;
  std::optional<std::size_t> threads;
  std::string isa;
  std::size_t lanes = 16;
  std::optional<std::size_t> batch_tokens;
  std::optional<std::size_t> kv_tokens;
  std::optional<std::size_t> context;
  std::size_t step_budget_ms = 100;
  std::size_t max_queue = 1024;
  double queue_timeout = 600;
};

// How prompts are made and tokens chosen, unless a request says otherwise.
struct AnswerOptions {
  std::string chat_template;  // A file.
  std::string chat_template_kwargs = "{}";
  bool no_generation_config = false;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
};

struct ServeOptions {
  ModelOptions model;
  AnswerOptions answers;
  std::string host = "127.0.0.1";
  std::uint16_t port = 8080;
  std::string alias;
};
int serve(const ServeOptions& options);

struct ChatOptions {
  ModelOptions model{.lanes = 1};
  AnswerOptions answers;
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  std::optional<std::size_t> max_tokens;
  std::optional<std::uint64_t> seed;
};
int chat(const ChatOptions& options);

struct BenchOptions {
  ModelOptions model{.lanes = 1};
  std::size_t prefill = 512;
  std::size_t decode = 128;
  std::size_t repeat = 5;
  bool json = false;
};
int bench(const BenchOptions& options);

struct PullOptions {
  std::string model;
  std::optional<DataType> quant;
  std::optional<DeviceKind> device;
  bool skip_checks = false;
  bool json = false;
};
int pull(const PullOptions& options);

struct ListOptions {
  bool json = false;
};
int list(const ListOptions& options);

// Parses the command line, the environment and the configuration file, and runs the command.
int run_command_line(int argc, const char* const* argv);

}  // namespace assay
