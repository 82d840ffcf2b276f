#include <fmt/format.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <latch>

#include "cli/commands.h"
#include "cli/log.h"
#include "cli/signals.h"
#include "cli/startup.h"
#include "cli/vault_gate.h"
#include "server/server.h"

namespace assay {
namespace {

void log_finished(const RequestSummary& request) {
  constexpr const char* kFinishes[] = {"stop", "length", "cancelled", "error", "expired"};
  const std::string pauses = request.times_paused > 0 ? fmt::format(", paused {} times", request.times_paused) : "";
  log_info(fmt::format("{}: {} tokens in, {} cached, {} out, {:.2f} s{}, {}", request.route, request.prompt_tokens,
                       request.cached_tokens, request.generated_tokens, request.seconds, pauses,
                       kFinishes[static_cast<int>(request.finish)]));
}

}  // namespace

int serve(const ServeOptions& options) {
  const auto started = std::chrono::steady_clock::now();
  std::signal(SIGPIPE, SIG_IGN);  // A log reader that goes away must not take the server with it.
  // A signal drains a ready server. Before that there is nothing to drain, and a second one means "now".
  std::atomic<bool> can_drain = false;
  std::latch stop_requested(1);
  const SignalWatcher signals({SIGTERM, SIGINT}, [&](int signal) {
    if (!can_drain.exchange(false)) exit_for_signal(signal);
    stop_requested.count_down();
  });

  Server server({options.host, options.port, log_finished});
  const bool is_bare_ipv6 = options.host.find(':') != std::string::npos && !options.host.starts_with('[');
  const std::string address =
      fmt::format("http://{}:{}", is_bare_ipv6 ? "[" + options.host + "]" : options.host, server.port());
  log_info("Listening on " + address);

  ServedModel model = start_engine(options.model, options.answers, TemplateUse::optional, vault_gate(options));
  if (!options.alias.empty()) model.name = options.alias;
  const std::shared_ptr<Engine> engine = model.engine;
  can_drain = true;
  server.serve(std::move(model));
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - started;
  log_info(fmt::format("Ready in {:.2f} s, for {} requests at once: point OpenAI clients at {}/v1", seconds.count(),
                       options.model.lanes, address));

  stop_requested.wait();
  log_info("Finishing the running requests; signal again to stop now");
  server.drain();
  const auto failure = engine->failure();
  if (failure) log_warning(*failure);
  return failure ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace assay
