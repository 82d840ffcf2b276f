#include <fmt/format.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/display.h"
#include "base/error.h"
#include "certify/verification.h"
#include "cli/adapter_files.h"
#include "cli/commands.h"
#include "cli/startup.h"
#include "server/saved_answer.h"
#include "train/peft.h"

namespace assay {
namespace {

// Reads a pipe as well as a file, and only just past the limit.
std::string read_saved(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"));
  std::FILE* file = path == "-" ? stdin : opened.get();
  std::string text, block(1 << 16, '\0');
  while (file != nullptr && std::feof(file) == 0 && std::ferror(file) == 0 && text.size() <= kMaxSavedBytes) {
    text.append(block, 0, std::fread(block.data(), 1, block.size(), file));
  }
  if (file == nullptr || std::ferror(file) != 0) {
    throw InputError("Cannot read {} ({}); check the path and its permissions.", path, std::strerror(errno));
  }
  return text;
}

struct Outcome {
  Verification verification;
  std::string fingerprint;
  std::string prompt;
  double seconds;  // Of the pass, without loading.
};

Outcome check(const SavedAnswer& saved, const VerifyOptions& options) {
  const Receipt& receipt = saved.receipt();
  ModelOptions settings = options.model;
  settings.quant = settings.quant ? settings.quant : receipt.provenance.quant;
  settings.kv_type = options.kv_type.value_or(receipt.provenance.kv_type);
  settings.rope_scaling = receipt.provenance.rope_scaling;
  if (!settings.device && receipt.provenance.fingerprint.backend == "cpu") settings.device = DeviceKind::cpu;
  settings.snapshots = 1;  // For the prompt's end, from which each answer goes on.
  if (const std::string& adapter = receipt.provenance.fingerprint.adapter;
      !adapter.empty() && settings.adapters.empty())
    throw InputError("The receipt was made with the adapter {}; name its folder with --lora.", adapter);
  const ModelFiles files = open_model(settings);
  const Model model = files.model(settings.quant);
  const Tokenizer tokenizer = files.tokenizer();
  std::vector<Token> end_tokens = files.generation_config().all_end_tokens(tokenizer);
  settings.context = settings.kv_tokens = std::min(context_for(receipt), model.program.trained_context);

  std::shared_ptr<const Adapter> adapter;
  for (const std::string& flag : settings.adapters) {
    adapter = std::make_shared<Adapter>(
        read_adapter(NamedAdapter::parse(flag).folder, base_model(settings.model, model.program)));
  }

  RunningModel running = start_backend(files, model, settings);
  if (adapter) {
    running.backend->load_adapter(adapter);
    running.fingerprint.adapter = adapter->digest.hex();
  }
  running.limits.end_tokens = std::move(end_tokens);
  running.limits.thinking = ThinkingTokens::of(tokenizer);
  const auto start = std::chrono::steady_clock::now();
  Verification verification =
      verify_receipt(receipt, {*running.backend, running.limits, tokenizer, running.fingerprint, adapter.get()});
  const Seconds seconds = std::chrono::steady_clock::now() - start;
  for (Discrepancy& each : saved.compare(verification, tokenizer))
    verification.discrepancies.push_back(std::move(each));
  return {std::move(verification), running.fingerprint.text(), tokenizer.decode(receipt.request.prompt),
          seconds.count()};
}

Json report_json(const SavedAnswer& saved, const Outcome& outcome) {
  const Verification& verification = outcome.verification;
  const std::size_t prompt_tokens = saved.receipt().request.prompt.size();
  Json failures = Json::array(), texts = Json::array();
  for (const auto& [check, message, choice, token] : verification.discrepancies) {
    failures.push_back({{"check", check},
                        {"choice", choice ? Json(*choice) : Json()},
                        {"index", token ? Json(*token) : Json()},
                        {"position", token ? Json(prompt_tokens + *token) : Json()},
                        {"message", message}});
  }
  for (const std::vector<Event>& events : verification.events) {
    std::string text;
    for (const Event& event : events) text += event.text;
    texts.push_back(text);
  }
  return {{"passed", failures.empty()},
          {"verdict", verification.verdict()},
          {"first_failure", failures.empty() ? Json() : failures.front()},
          {"failures", failures},
          {"compared", verification.compared},
          {"largest_difference", verification.largest_difference},
          {"tolerance", verification.bitwise ? 0 : kCloseTolerance},
          {"text_checked", saved.shows_text()},
          {"fingerprint", outcome.fingerprint},
          {"receipt_fingerprint", saved.receipt().fingerprint},
          {"prompt_tokens", prompt_tokens},
          {"prompt", outcome.prompt},
          {"texts", texts},
          {"seconds", outcome.seconds}};
}

std::string report_text(const SavedAnswer& saved, const Outcome& outcome) {
  const Verification& verification = outcome.verification;
  const Fingerprint& theirs = saved.receipt().provenance.fingerprint;
  std::string text = fmt::format("{}: ", verification.verdict());
  for (const Discrepancy& each : verification.discrepancies) text += each.message + "\n";
  if (!verification.discrepancies.empty()) return text;
  text +=
      verification.bitwise
          ? fmt::format("All {} tokens are the model's own, bit for bit, under {}.\n", verification.compared,
                        outcome.fingerprint)
          : fmt::format(
                "The logprobs of all {} tokens are within {:.2g} of the model's ({} is allowed).\n"
                "The receipt is from {:?} with arithmetic version {}, so its draws and its chain were not checked.\n",
                verification.compared, verification.largest_difference, kCloseTolerance, theirs.backend,
                theirs.arithmetic);
  return text + (saved.shows_text() ? "The response's text is what the tokens spell.\n"
                                    : "No text was checked; that takes the whole response.\n");
}

}  // namespace

int verify(const VerifyOptions& options) {
  const SavedAnswer saved(read_saved(options.receipt));
  const Outcome outcome = check(saved, options);
  fmt::print("{}", options.json ? to_json_text(report_json(saved, outcome)) + "\n"
                                : without_controls(report_text(saved, outcome)));
  return outcome.verification.discrepancies.empty() ? 0 : 1;
}

}  // namespace assay
