#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/display.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/probed_model.h"
#include "cli/scratch_folder.h"

namespace assay {
namespace {

void check_output(const RecordOptions& options) {
  namespace fs = std::filesystem;
  if (options.output.empty()) throw InputError("-o is empty; give it the name of the trace to write.");
  const fs::file_status status = fs::status(options.output);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    throw InputError("{} is not a plain file; give -o the name of the trace to write.", options.output);
  }
  if (fs::exists(status) && !fs::is_empty(options.output) && !options.force) {
    throw InputError("{} is there already; choose another name, or replace it with --force.", options.output);
  }
}

}  // namespace

int record(const RecordOptions& options) {
  const Recorder recorder = options.probes.recorder.value_or(Recorder::scalar);
  if (recorder == Recorder::transformers && options.model.quant) {
    throw InputError("transformers computes in F32; drop --quant, and give it to `assay certify` instead.");
  }
  check_output(options);
  const ScratchFolder scratch(options.output);
  const std::filesystem::path draft = scratch.path() / "trace";
  ProbedModel(options.model, options.chat_template).record(recorder, options.model.quant, options.probes, draft);
  check_output(options);  // A long recording gives a file time to appear.
  std::filesystem::rename(draft, options.output);

  const Trace trace(options.output);
  const TraceContext& context = trace.context();
  std::size_t tokens = 0, chosen = 0;
  for (const Probe& probe : trace.probes()) {
    tokens += probe.tokens.size();
    chosen += probe.chosen.size();
  }
  const std::uintmax_t bytes = std::filesystem::file_size(options.output);
  const Json report{{"path", options.output},          {"bytes", bytes},
                    {"model", context.model},          {"computed_by", context.computed_by},
                    {"probes", trace.probes().size()}, {"tokens", tokens},
                    {"chosen_positions", chosen}};
  fmt::print("{}\n", options.json
                         ? to_json_text(report)
                         : without_controls(fmt::format(
                               "Wrote {} ({}): {} tokens, {} of them with every tap, computed by {} {}", options.output,
                               display_bytes(bytes), tokens, chosen, context.computed_by, context.version)));
  return 0;
}

}  // namespace assay
