#include "server/running_jobs.h"

namespace assay {

RunningJobs::~RunningJobs() {
  for (const auto& [key, running] : running_) running.engine->cancel(running.id);
}

void RunningJobs::start(Job job, std::shared_ptr<Engine> engine, Origin origin) {
  HttpExchange& exchange = *origin.exchange;
  if (exchange.closed()) return;
  const std::uint64_t key = next_key_++;
  const std::size_t prompt_tokens = job.request.prompt.size();
  RequestId id = 0;
  try {
    id = engine->submit(std::move(job.request), [this, key, post = post_](Event event) {
      post([this, key, event = std::move(event)] { deliver(key, event); });
    });
  } catch (const std::exception&) {
    ApiError error = ApiError::from_current_exception();
    if (error.param == "prompt") error.param = job.prompt_field;
    exchange.respond(error.response());
    return;
  }

  // The entry lasts until the answer has ended, and so longer than this action may be called.
  exchange.on_abandoned([engine = engine.get(), id] { engine->cancel(id); });
  if (job.streamed) {
    // The second header keeps nginx from holding the stream back.
    exchange.begin(
        {.content_type = "text/event-stream", .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}});
  }
  running_.emplace(
      key, Running{std::move(origin), std::move(engine), id, std::move(job.writer), job.streamed, prompt_tokens});
}

void RunningJobs::deliver(std::uint64_t key, const Event& event) {
  Running& running = running_.at(key);
  HttpExchange& exchange = *running.origin.exchange;
  if (event.token) ++running.generated_tokens;
  if (!event.finish) {
    exchange.write(running.writer->write(event));
    return;
  }

  const bool failed = event.finish == Finish::error || event.finish == Finish::cancelled;
  const ApiError error{500, event.finish == Finish::error ? event.error : "The request was cancelled; send it again."};
  if (running.streamed) {
    exchange.write(failed ? running.writer->write_failure(error) : running.writer->write(event));
    exchange.end();
  } else {
    exchange.respond(failed ? error.response() : HttpResponse{.body = running.writer->write(event)});
  }
  if (on_finished_) {
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - running.origin.arrival;
    on_finished_({running.origin.route, running.prompt_tokens, running.generated_tokens, *event.finish, taken.count()});
  }
  running_.erase(key);
}

}  // namespace assay
