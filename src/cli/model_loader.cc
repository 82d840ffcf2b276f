#include "cli/model_loader.h"

#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "cli/draft_files.h"
#include "cli/startup.h"
#include "cli/vault_gate.h"
#include "telemetry/telemetry.h"

namespace assay {
namespace {

// A template, adapters, a draft model and a way of pooling are made for one model, and would go wrong with another.
ServeOptions options_for(const std::string& model, ServeOptions options) {
  std::error_code not_paths;
  if (model != options.model.model && !std::filesystem::equivalent(model, options.model.model, not_paths)) {
    options.answers.chat_template.clear();
    options.model.adapters.clear();
    options.model.pooling.clear();
    options.model.rope_scaling.clear();
    if (has_draft_model(options.model)) options.model.speculate = "ngram";
  }
  options.model.model = model;
  return options;
}

// A model that comes back after a failed swap has passed the gate already, whatever has become of its files since,
// unless it comes back on another device.
VerdictLookup asking_once(VerdictLookup look_up) {
  using Answer = std::pair<std::string, std::optional<Verdict>>;
  return [look_up = std::move(look_up), last = std::make_shared<Answer>()](
             const ModelFiles& files, const ServedModel& served, const TemplateSource& chat_template) {
    const std::string fingerprint = served.fingerprint.text();
    if (last->first != fingerprint) *last = {fingerprint, look_up(files, served, chat_template)};
    return last->second;
  };
}

}  // namespace

void ModelLoader::publish(const StartupEvent& event) const {
  telemetry_.publish(event);
  log_.write(event);
}

void ModelLoader::begin(const std::string& model) const {
  publish(LoadBegan{model});
  publish(PhaseEntered{Phase::banner});
}

ModelStarter ModelLoader::open(const std::string& model, std::optional<std::uint64_t> outgoing_bytes) const {
  ServeOptions options = options_for(model, options_);
  options.model.swapped_in = outgoing_bytes.has_value();
  ModelStarter start =
      prepare_engine(options.model, options.answers, TemplateUse::optional, asking_once(vault_gate(options)),
                     {std::bind_front(&ModelLoader::publish, this),
                      [this](const EngineEvent& event) { telemetry_.publish(event); }, outgoing_bytes.value_or(0)});
  return [this, model, start = std::move(start)] {
    ServedModel served = start();
    disk_.mark_served(model);
    publish(PhaseEntered{Phase::router});
    publish(PhaseEntered{Phase::listening});
    return served;
  };
}

ModelStarter ModelLoader::self_reporting(const std::string& model, ModelStarter start) const {
  return [this, model, start = std::move(start)] {
    if (const StartupView last = telemetry_.startup(); last.ready || last.failure) begin(model);
    try {
      ServedModel served = start();
      publish(BecameReady{});
      return served;
    } catch (const std::exception& error) {
      publish(LoadFailed{error.what()});
      throw;
    }
  };
}

ModelStarter ModelLoader::prepare_swap(const std::string& model) const {
  const StartupView old = telemetry_.startup();
  std::uint64_t outgoing_bytes = old.loaded ? old.loaded->weight_bytes : 0;
  // Only a GPU's pool is sure to be held whole.
  if (old.loaded && old.preflight && old.loaded->backend.starts_with("cuda")) outgoing_bytes += old.preflight->kv_bytes;
  begin(model);
  try {
    ModelStarter start = open(model, outgoing_bytes);
    publish(PhaseEntered{Phase::device_init});  // It takes in the wait for the old model to leave the device.
    return self_reporting(model, std::move(start));
  } catch (const std::exception& error) {
    publish(LoadFailed{error.what()});
    throw;
  }
}

}  // namespace assay
