// How `serve` loads its first model and each later one: with its flags, through the vault's gate, and in sight of the
// telemetry and the log. One load runs at a time, on any thread. It must outlive the starters that it gives.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/startup_events.h"
#include "cli/commands.h"
#include "cli/disk_models.h"
#include "cli/serve_log.h"
#include "server/server.h"

namespace assay {

class ModelLoader {
 public:
  ModelLoader(const ServeOptions& options, Telemetry& telemetry, StartupLog& log, DiskModels& disk)
      : options_(options), telemetry_(telemetry), log_(log), disk_(disk) {}

  void publish(const StartupEvent& event) const;

  // Publishes that the load begins, and its first phase.
  void begin(const std::string& model) const;

  // The other phases, here and in the starter. The load's end is left for the caller to publish. A swap gives the
  // bytes that will be freed first.
  ModelStarter open(const std::string& model, std::optional<std::uint64_t> outgoing_bytes = std::nullopt) const;

  // `start`, for a swap: it publishes the end, and begins a load of its own unless one is under way.
  ModelStarter self_reporting(const std::string& model, ModelStarter start) const;

  // A `ModelPreparer`.
  ModelStarter prepare_swap(const std::string& model) const;

 private:
  const ServeOptions& options_;
  Telemetry& telemetry_;
  StartupLog& log_;
  DiskModels& disk_;
};

}  // namespace assay
