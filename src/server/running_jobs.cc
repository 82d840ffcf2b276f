#include "server/running_jobs.h"

#include <random>

namespace assay {
namespace {

std::uint64_t fresh_seed() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

HttpResponse stream_head() {
  // The second header keeps nginx from holding the stream back.
  return {.content_type = "text/event-stream", .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}};
}

}  // namespace

RunningJobs::~RunningJobs() {
  for (const auto& [key, running] : running_) running.cancel();
}

void RunningJobs::start(Job job, std::shared_ptr<Engine> engine, Origin origin) {
  HttpExchange& exchange = *origin.exchange;
  if (exchange.closed()) return;
  const std::uint64_t key = next_key_++;
  Request& request = job.request;
  RequestSummary summary{.route = origin.route, .prompt_tokens = request.prompt.size()};
  Running running{std::move(origin), std::move(engine), std::move(job.writer), job.streamed, std::move(summary)};
  try {
    if (!request.sampling.seed) request.sampling.seed = fresh_seed();
    for (request.choice = 0; request.choice < job.choices; ++request.choice) {
      running.ids.push_back(
          running.engine->submit(request, [this, key, choice = request.choice, post = post_](Event event) {
            post([this, key, choice, event = std::move(event)] { deliver(key, choice, event); });
          }));
    }
  } catch (const std::exception&) {
    ApiError error = ApiError::from_current_exception();
    if (error.param == "prompt") error.param = job.prompt_field;
    return running.fail(error);
  }

  running_.emplace(key, std::move(running));
  // The entry lasts until the answer has ended, and so longer than this action may be called.
  exchange.on_abandoned([this, key] { running_.at(key).cancel(); });
}

void RunningJobs::deliver(std::uint64_t key, std::uint32_t choice, const Event& event) {
  const auto found = running_.find(key);
  if (found == running_.end()) return;  // The engine took this choice, but refused a later one.
  Running& running = found->second;
  running.count(choice, event);
  if (!running.failed) {
    const auto error = ApiError::from_event(event);
    if (event.finish && (error || choice == 0)) running.summary.finish = *event.finish;
    error ? running.fail(*error) : running.answer(choice, event);
  }
  if (running.finished < running.ids.size()) return;

  running.summary.seconds = Seconds(std::chrono::steady_clock::now() - running.origin.arrival).count();
  if (on_finished_) on_finished_(running.summary);
  running_.erase(found);
}

void RunningJobs::Running::cancel() const {
  for (const RequestId id : ids) engine->cancel(id);
}

void RunningJobs::Running::count(std::uint32_t choice, const Event& event) {
  if (event.token) ++summary.generated_tokens;
  if (!event.finish) return;
  ++finished;
  summary.times_paused += event.times_paused;
  if (choice == 0) summary.cached_tokens = event.cached_tokens;
}

void RunningJobs::Running::answer(std::uint32_t choice, const Event& event) {
  HttpExchange& exchange = *origin.exchange;
  std::string bytes = writer->write(choice, event);
  const bool last = finished == ids.size();
  if (streamed) {
    // No sooner, so that a request that never leaves the queue can still be given a status that says so.
    if (!exchange.head()) exchange.begin(stream_head());
    last ? exchange.end(bytes) : exchange.write(bytes);
  } else if (last) {
    exchange.respond({.body = std::move(bytes)});
  }
}

void RunningJobs::Running::fail(const ApiError& error) {
  failed = true;
  cancel();
  HttpExchange& exchange = *origin.exchange;
  if (!exchange.head()) return exchange.respond(error.response());
  exchange.write(writer->write_failure(error));
  exchange.end();
}

}  // namespace assay
