#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <latch>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/disk_models.h"
#include "cli/log.h"
#include "cli/remote_source.h"
#include "cli/screen.h"
#include "cli/serve_log.h"
#include "cli/signals.h"
#include "cli/startup.h"
#include "cli/vault_gate.h"
#include "server/server.h"
#include "telemetry/telemetry.h"

namespace assay {
namespace {

DashboardOptions dashboard_of(Server& server) {
  DashboardSource source = own_source(server.address());
  source.status = [&server](const std::stop_token&) { return server.status(); };
  source.cancel = [&server](std::uint64_t request, const std::stop_token&) { server.cancel(request); };
  return {.source = std::move(source), .owns_server = true, .on_quit = [] { kill(getpid(), SIGINT); }};
}

ServedModel load(const ServeOptions& options, const StartupListener& publish, Telemetry& telemetry) {
  const auto under_alias = [&options, publish](StartupEvent event) {
    if (auto* loaded = std::get_if<ModelLoaded>(&event); loaded && !options.alias.empty()) loaded->name = options.alias;
    publish(event);
  };
  ServedModel model = start_engine(options.model, options.answers, TemplateUse::optional, vault_gate(options),
                                   {under_alias, [&telemetry](const EngineEvent& event) { telemetry.publish(event); }});
  if (!options.alias.empty()) model.name = options.alias;
  return model;
}

}  // namespace

int serve(const ServeOptions& options) {
  const bool json = options.log_format == "json";
  const bool shows_dashboard = !json && !options.no_tui && can_show_dashboard();
  if (json) use_json_log();
  std::signal(SIGPIPE, SIG_IGN);  // A log reader that goes away must not take the server with it.

  // A signal drains a ready server. Before that there is nothing to drain, and a second one means "now".
  Screen screen;
  std::atomic<bool> can_drain = false;
  std::latch stop_requested(1);
  const SignalWatcher signals(ending_signals(shows_dashboard), [&](int signal) {
    if (signal != SIGHUP && can_drain.exchange(false)) return stop_requested.count_down();
    screen.close();
    exit_for_signal(signal);
  });

  const auto telemetry = std::make_shared<Telemetry>(TelemetryOptions{
      .version = ASSAY_VERSION, .list_models = [options] { return disk_models(options.model.model, options.vault); }});
  const LogCopy log_copy([&](LogLine line) { telemetry->add_log(std::move(line)); });
  Server server({.host = options.host, .port = options.port, .on_finished = log_finished, .telemetry = telemetry});
  const Screen::Showing showing = shows_dashboard ? screen.open(dashboard_of(server)) : Screen::Showing();

  StartupLog log(*telemetry, server.address());
  const StartupListener publish = [&](const StartupEvent& event) {
    telemetry->publish(event);
    log.write(event);
  };
  std::shared_ptr<Engine> engine;
  try {
    publish(LoadBegan{options.model.model});
    publish(PhaseEntered{Phase::banner});
    log_event(LogLevel::info, "listening", "Listening on " + server.address(), {{"url", server.address()}});
    ServedModel model = load(options, publish, *telemetry);
    engine = model.engine;
    publish(PhaseEntered{Phase::router});
    publish(PhaseEntered{Phase::listening});
    can_drain = true;
    // Whoever sees /ready answer finds start-up finished, and whoever reads "Ready in" can send a request.
    telemetry->publish(BecameReady{});
    server.serve(std::move(model));
    log.write(BecameReady{});
  } catch (const std::exception& error) {
    screen.close();  // What follows has to stay readable.
    publish(LoadFailed{error.what()});
    throw;
  }

  stop_requested.wait();
  log_event(LogLevel::info, "draining", "Finishing the running requests; signal again to stop now", Json::object());
  server.drain();
  screen.close();
  const auto failure = engine->failure();
  if (failure) log_warning(*failure);
  return failure ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace assay
