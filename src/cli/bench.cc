// Runs the sweep of `assay bench`, and sets each result beside the machine's limit.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/display.h"
#include "base/error.h"
#include "base/machine.h"
#include "cli/bench_perplexity.h"
#include "cli/bench_table.h"
#include "cli/bench_timer.h"
#include "cli/log.h"
#include "cli/placement.h"
#include "cli/startup.h"

namespace assay {
namespace {

// Sizes the lanes, the context and the pool for these cases.
ModelOptions settings_for(const std::vector<BenchCase>& cases, const Program& program, ModelOptions settings) {
  const std::vector<std::size_t> pages = pages_by_stream(cases);
  settings.lanes = pages.size();
  settings.context = 1;
  for (const BenchCase& each : cases) settings.context = std::max(*settings.context, each.length());
  settings.kv_tokens = std::accumulate(pages.begin(), pages.end(), std::size_t{0}) * kPageTokens;
  // Start-up refuses a context that is too long, and weights that are too large.
  const std::uint64_t room = largest_room(allowed_device(settings)).bytes, weights = program.weight_bytes();
  if (*settings.context > program.trained_context || weights > room) return settings;
  if (const std::uint64_t bytes = *settings.kv_tokens * program.kv_bytes_per_token(settings.kv_type);
      bytes > room - weights) {
    throw InputError(
        "The KV cache of this sweep needs {}, but {} is free beside the weights; lower --streams or --depths.",
        display_bytes(bytes), display_bytes(room - weights));
  }
  return settings;
}

void announce(const BenchCase& which) {
  log_info(fmt::format("Timing:   {} of {} tokens, in {} stream{} at depth {}", which.name(), which.tokens,
                       which.streams, which.streams == 1 ? "" : "s", which.depth));
}

// The timings of the cases of decode. The others stay empty.
std::vector<Timing> time_speculation(const std::vector<BenchCase>& cases, const Program& program,
                                     const BenchOptions& options) {
  std::vector<Timing> timings(cases.size());
  std::vector<BenchCase> held;
  std::ranges::copy_if(cases, std::back_inserter(held), &BenchCase::decode);
  if (options.model.speculate == "off" || held.empty()) return timings;
  for (BenchCase& each : held) ++each.tokens;  // A request's last token counts, though it is never run.
  const ServedModel served = start_engine(settings_for(held, program, options.model), {}, TemplateUse::optional);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (!cases[i].decode) continue;
    announce(cases[i]);
    timings[i] = time_engine(*served.engine, cases[i], options.repeat);
  }
  return timings;
}

std::size_t largest_cache() {
  std::size_t bytes = 0;
  for (const MachineFacts::Cache& cache : machine_facts().caches) bytes = std::max<std::size_t>(bytes, cache.bytes);
  return bytes;
}

std::optional<CpuLimits> find_limits(const BenchOptions& options, const Backend& backend) {
  if (options.no_limits || !backend.description().starts_with("cpu")) return std::nullopt;
  const std::size_t threads = options.model.threads.value_or(usable_cores());
  // A CPU may have one such cache for each few cores.
  const std::size_t wanted = std::max({std::size_t{256} << 20, 8 * largest_cache(), threads * (std::size_t{32} << 20)});
  const std::size_t bytes = std::min(wanted, std::size_t{4} << 30);
  if (bytes > available_memory() / 2) {
    log_warning(
        fmt::format("The machine's limits are left out, since {} cannot be spared for them", display_bytes(bytes)));
    return std::nullopt;
  }
  return measure_cpu_limits({threads, options.model.isa}, bytes);
}

Json describe(const BenchCase& which, const Timing& timing) {
  std::vector<double> sorted = timing.runs;
  std::ranges::sort(sorted);
  Json result{{"work", which.name()},
              {"streams", which.streams},
              {"depth", which.depth},
              {"tokens", which.tokens},
              {"tokens_per_second", std::midpoint(sorted[(sorted.size() - 1) / 2], sorted[sorted.size() / 2])},
              {"slowest", sorted.front()},
              {"fastest", sorted.back()},
              {"runs", timing.runs}};
  for (const auto& [kind, seconds] : timing.ops) result["op_seconds"][std::string(kind)] = seconds;
  return result;
}

// `Demand` and `CpuLimits` name the same four things.
template <class Amounts>
Json describe_amounts(const Amounts& amounts) {
  return {{"read_bytes", amounts.read_bytes},
          {"float_products", amounts.float_products},
          {"byte_products", amounts.byte_products},
          {"narrow_products", amounts.narrow_products}};
}

Json describe_limit(const BenchCase& which, const Bound& bound, double speed) {
  const double most = static_cast<double>(which.streams * which.tokens) / bound.seconds;
  return {{"tokens_per_second", most}, {"bound", bound.cause}, {"share", speed / most}};
}

Json measure_speed(const BenchOptions& options) {
  const ModelFiles files = open_model(options.model);
  const Model model = files.model(options.model.quant);
  const std::vector<BenchCase> cases = plan_cases(options, model.program.trained_context);
  const ModelOptions settings = settings_for(cases, model.program, options.model);
  const std::vector<Timing> speculated = time_speculation(cases, model.program, options);

  const RunningModel running = start_backend(files, model, settings);
  Json report{{"model", files.name()},
              {"backend", running.backend->description()},
              {"weight_bytes", running.weight_bytes},
              {"speculate", options.decode > 0 ? settings.speculate : "off"}};
  const std::optional<CpuLimits> limits = find_limits(options, *running.backend);
  if (limits) report["limits_per_second"] = describe_amounts(*limits);

  BackendTimer timer(*running.backend, running.limits, pages_by_stream(cases));
  Json results = Json::array();
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const BenchCase& which = cases[i];
    const bool plain = speculated[i].runs.empty();
    if (plain) announce(which);
    Json result = describe(which, plain ? timer.time(which, options.repeat) : speculated[i]);
    if (plain) {
      const Demand demand = demand_of(which, model.program, settings.kv_type, running.limits.chunk);
      result["demand"] = describe_amounts(demand);
      if (limits) {
        result["limit"] = describe_limit(which, least_time(demand, *limits, largest_cache()),
                                         result["tokens_per_second"].get<double>());
      }
    }
    if (which.streams == 1 && which.depth == 0) report[which.name()] = result;
    results.push_back(std::move(result));
  }
  report["results"] = std::move(results);
  return report;
}

}  // namespace

int bench(const BenchOptions& options) {
  if (options.perplexity.empty() && !options.base.empty()) {
    throw InputError("--base compares two models on a text; give one with --perplexity FILE.");
  }
  const Json report = options.perplexity.empty() ? measure_speed(options) : measure_perplexity(options);
  fmt::print("{}", options.json ? to_json_text(report) + "\n" : bench_table(report));
  return 0;
}

}  // namespace assay
