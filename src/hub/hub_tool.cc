// Lets the Python tests drive the hub. It prints one JSON object, with what each hook was given.
//
//   hub_tool list | settings | resolve MODEL [--refresh] [--refuse] [--stop-at FILE]
#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "hub/hub.h"

namespace assay {
namespace {

Json describe(const ModelPreview& preview) {
  Json choices = Json::object();
  for (const auto& [tag, bytes] : preview.gguf_choices) choices[tag] = bytes;
  return {{"config", preview.config.value_or("").string()},
          {"first_bytes", preview.gguf_first_bytes},
          {"weight_bytes", preview.weight_bytes},
          {"choices", choices}};
}

void resolve(const std::vector<std::string>& arguments, const HubSettings& settings, Json& report) {
  const auto has = [&](std::string_view flag) { return std::ranges::find(arguments, flag) != arguments.end(); };
  const ResolveHooks hooks{
      .before_weights =
          [&](const ModelPreview& preview) {
            report["preview"] = describe(preview);
            if (has("--refuse")) throw InputError("Refused; ask for less.");
          },
      .on_progress =
          [&](const DownloadProgress& progress) {
            report["progress"][progress.file] = {progress.done, progress.total};
            if (has("--stop-at") && progress.file == arguments.back() && progress.done > 0) {
              throw InputError("Stopped; run it again.");
            }
          },
      .on_notice = [](const std::string& notice) { std::cerr << notice << '\n'; },
      .refresh = has("--refresh"),
  };
  const ResolvedModel model = resolve_model(arguments.at(1), settings, hooks);
  report["name"] = model.name;
  report["path"] = model.path.string();
}

void run(const std::vector<std::string>& arguments, Json& report) {
  HubSettings settings = HubSettings::from_environment();
  settings.first_retry_pause = std::chrono::milliseconds(5);
  if (arguments.at(0) == "resolve") return resolve(arguments, settings, report);
  if (arguments.at(0) == "settings") {
    report = {{"cache", settings.cache.string()},
              {"endpoint", settings.endpoint},
              {"token", settings.token.value_or("")},
              {"offline", settings.offline},
              {"certificates", settings.certificates.value_or("").string()}};
    return;
  }
  for (const CachedModel& model : list_models(settings)) {
    report[model.name] = {
        {"revision", model.revision}, {"format", model.format}, {"bytes", model.bytes}, {"path", model.path.string()}};
  }
}

}  // namespace
}  // namespace assay

int main(int count, char** arguments) {
  assay::Json report = assay::Json::object();
  try {
    assay::run({arguments + 1, arguments + count}, report);
  } catch (const assay::InputError& error) {
    report["error"] = error.what();
  }
  std::cout << assay::to_json_text(report) << '\n';
  return report.contains("error") ? 2 : 0;
}
