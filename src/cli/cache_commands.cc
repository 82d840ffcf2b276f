// `assay pull` and `assay list`.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/display.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/download.h"

namespace assay {

int pull(const PullOptions& options) {
  const ResolvedModel model = find_or_download(
      options.model,
      {.quant = options.quant, .device = options.device, .check = !options.skip_checks, .refresh = true});
  const Json report{{"name", model.name}, {"path", model.path.string()}};
  fmt::print("{}\n", options.json ? to_json_text(report) : without_controls(model.path.string()));
  return 0;
}

int list(const ListOptions& options) {
  const HubSettings settings = HubSettings::from_environment();
  const std::vector<CachedModel> models = list_models(settings);
  if (options.json) {
    Json report = Json::array();
    for (const auto& [name, revision, format, bytes, path] : models) {
      report.push_back(
          {{"name", name}, {"revision", revision}, {"format", format}, {"bytes", bytes}, {"path", path.string()}});
    }
    fmt::print("{}\n", to_json_text(report));
    return 0;
  }
  if (models.empty()) {
    fmt::print(stderr, "No models in {}; `assay pull MODEL` downloads one.\n",
               without_controls(settings.cache.string()));
    return 0;
  }
  std::size_t width = 0;
  for (const CachedModel& model : models) width = std::max(width, model.name.size());
  const auto print_row = [&](std::string_view name, std::string_view format, std::string_view size,
                             std::string_view revision) {
    fmt::print("{}\n",
               without_controls(fmt::format("{:<{}}  {:<11}  {:>8}  {:.12}", name, width, format, size, revision)));
  };
  print_row("MODEL", "FORMAT", "SIZE", "REVISION");
  for (const CachedModel& model : models)
    print_row(model.name, model.format, display_bytes(model.bytes), model.revision);
  return 0;
}

}  // namespace assay
