#include "server/running_jobs.h"

#include <algorithm>

namespace assay {
namespace {

HttpResponse stream_head() {
  // The second header keeps nginx from holding the stream back.
  return {.content_type = "text/event-stream", .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}};
}

// Not a 5xx, which OpenAI's clients would send again at once.
ApiError withdrawal() {
  return {.status = 410, .message = "The server's operator cancelled this request.", .code = "request_cancelled"};
}

}  // namespace

RunningJobs::~RunningJobs() {
  for (const auto& [key, running] : running_) running.cancel();
}

std::optional<ApiError> RunningJobs::start(Job job, std::shared_ptr<Engine> engine, Origin origin) {
  HttpExchange& exchange = *origin.exchange;
  if (exchange.closed()) return std::nullopt;
  const std::uint64_t key = next_key_++;
  Request& request = job.request;
  RequestSummary summary{.route = origin.route, .prompt_tokens = request.prompt.size()};
  Running running{std::move(origin), std::move(engine), std::move(job.writer), job.streamed, std::move(summary)};
  try {
    if (!request.sampling.seed) request.sampling.seed = fresh_seed();
    for (request.choice = 0; request.choice < job.choices; ++request.choice) {
      running.open.emplace(request.choice, running.engine->submit(request, [this, key, choice = request.choice,
                                                                            post = post_](Event event) {
        post([this, key, choice, event = std::move(event)] { deliver(key, choice, event); });
      }));
    }
  } catch (const std::exception&) {
    ApiError error = ApiError::from_current_exception();
    if (error.param == "prompt") error.param = job.prompt_field;
    running.cancel();
    return error;
  }

  running_.emplace(key, std::move(running));
  // The entry lasts until the answer has ended, and so longer than this action may be called.
  exchange.on_abandoned([this, key] { running_.at(key).cancel(); });
  return std::nullopt;
}

bool RunningJobs::withdraw(RequestId id) {
  for (auto& [key, running] : running_) {
    if (std::ranges::none_of(running.open, [&](const auto& choice) { return choice.second == id; })) continue;
    running.withdrawn = true;
    running.cancel();
    return true;
  }
  return false;
}

void RunningJobs::deliver(std::uint64_t key, std::uint32_t choice, const Event& event) {
  const auto found = running_.find(key);
  if (found == running_.end()) return;  // The engine took this choice, but refused a later one.
  Running& running = found->second;
  running.count(choice, event);
  if (!running.failure) {
    const bool by_operator = running.withdrawn && event.finish == Finish::cancelled;
    running.failure = by_operator ? withdrawal() : ApiError::from_event(event);
    if (event.finish && (running.failure || choice == 0)) running.summary.finish = *event.finish;
    running.failure ? running.cancel() : running.answer(choice, event);
  }
  if (!running.open.empty()) return;

  if (running.failure) running.answer_failure();
  running.summary.seconds = Seconds(std::chrono::steady_clock::now() - running.origin.arrival).count();
  if (on_finished_) on_finished_(running.summary);
  running_.erase(found);
}

void RunningJobs::Running::cancel() const {
  for (const auto& [choice, id] : open) engine->cancel(id);
}

void RunningJobs::Running::count(std::uint32_t choice, const Event& event) {
  if (event.token) ++summary.generated_tokens;
  if (!event.finish) return;
  open.erase(choice);
  summary.times_paused += event.times_paused;
  if (choice == 0) summary.cached_tokens = event.cached_tokens;
}

void RunningJobs::Running::answer(std::uint32_t choice, const Event& event) {
  HttpExchange& exchange = *origin.exchange;
  std::string bytes = writer->write(choice, event);
  const bool last = open.empty();
  if (streamed) {
    // No sooner, so that a request that never leaves the queue can still be given a status that says so.
    if (!exchange.head()) exchange.begin(stream_head());
    last ? exchange.end(bytes) : exchange.write(bytes);
  } else if (last) {
    exchange.respond({.body = std::move(bytes)});
  }
}

void RunningJobs::Running::answer_failure() {
  HttpExchange& exchange = *origin.exchange;
  if (!exchange.head()) return exchange.respond(failure->response());
  exchange.write(writer->write_failure(*failure));
  exchange.end();
}

}  // namespace assay
