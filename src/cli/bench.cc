// Times the back end as llama-bench times its own: random tokens from an empty context, with the logits of each step
// computed and no sampling.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "base/display.h"
#include "cli/commands.h"
#include "cli/startup.h"

namespace assay {
namespace {

// Tokens a second for `count` tokens, `chunk` at a time.
double time_sequence(const RunningModel& model, std::size_t count, std::size_t chunk, bool logits_each_step) {
  std::mt19937 random(1);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % model.limits.vocabulary);
  std::vector<PageId> pages(pages_for(count));
  std::iota(pages.begin(), pages.end(), 0);

  Batch batch;
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t first = 0; first < count; first += chunk) {
    batch.clear();
    batch.add_span(std::span(tokens).subspan(first, std::min(chunk, count - first)), first, pages);
    if (logits_each_step || first + chunk >= count) batch.want_last_row();
    model.backend->submit(batch);
    if (!batch.output_rows.empty()) model.backend->logits(0, 1);
  }
  return static_cast<double>(count) / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Json measure(const RunningModel& model, std::size_t count, std::size_t chunk, bool logits_each_step,
             std::size_t repeat) {
  time_sequence(model, logits_each_step ? 1 : count, chunk, logits_each_step);  // Touches the memory that it uses.
  std::vector<double> runs(repeat);
  for (double& run : runs) run = time_sequence(model, count, chunk, logits_each_step);
  std::vector<double> sorted = runs;
  std::ranges::sort(sorted);
  return {{"tokens", count},
          {"tokens_per_second", std::midpoint(sorted[(repeat - 1) / 2], sorted[repeat / 2])},
          {"slowest", sorted.front()},
          {"fastest", sorted.back()},
          {"runs", runs}};
}

}  // namespace

int bench(const BenchOptions& options) {
  ModelOptions settings = options.model;
  settings.context = std::max({options.prefill, options.decode, std::size_t{1}});
  const ModelFiles files = open_model(settings);
  const RunningModel model = start_backend(files, files.model({settings.quant}), settings);

  Json report{{"model", files.name()}, {"backend", model.backend->description()}, {"weight_bytes", model.weight_bytes}};
  if (options.prefill > 0)
    report["prefill"] = measure(model, options.prefill, model.limits.chunk, false, options.repeat);
  if (options.decode > 0) report["decode"] = measure(model, options.decode, 1, true, options.repeat);
  if (options.json) {
    fmt::print("{}\n", to_json_text(report));
    return 0;
  }
  fmt::print("{} on {}\n", without_controls(files.name()), model.backend->description());
  for (const char* work : {"prefill", "decode"}) {
    if (!report.contains(work)) continue;
    const auto figure = [&](const char* key) { return report[work][key].get<double>(); };
    fmt::print("{:<7} {:>5} tokens {:>9.1f} tokens/s  (median of {}; {:.1f} to {:.1f})\n", work, figure("tokens"),
               figure("tokens_per_second"), options.repeat, figure("slowest"), figure("fastest"));
  }
  return 0;
}

}  // namespace assay
