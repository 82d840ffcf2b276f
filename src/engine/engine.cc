#include "engine/engine.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"
#include "engine/generation.h"
#include "engine/scheduler.h"

namespace assay {

void validate(const Request& request, const EngineOptions& options) {
  const std::size_t length = request.prompt.size();
  if (length == 0) throw FieldError("prompt", "The prompt is empty; send at least one token.");
  if (length >= options.context) {
    throw FieldError("prompt",
                     fmt::format("The prompt has {} tokens, but the maximum context length is {} tokens for prompt and "
                                 "answer together; shorten it.",
                                 length, options.context),
                     "context_length_exceeded");
  }
  for (const Token token : request.prompt) {
    if (token < 0 || std::cmp_greater_equal(token, options.vocabulary)) {
      throw FieldError("prompt",
                       fmt::format("The prompt holds token {}; ids run from 0 to {}.", token, options.vocabulary - 1));
    }
  }
  if (request.max_tokens == 0U) throw FieldError("max_tokens", "max_tokens must be at least 1.");
  if (std::ranges::any_of(request.stop, &std::string::empty))
    throw FieldError("stop", "A stop string cannot be empty.");
  if (const int top = request.top_logprobs.value_or(0); top < 0 || top > kMaxTopLogprobs) {
    throw FieldError("top_logprobs", fmt::format("top_logprobs must be from 0 to {}, not {}.", kMaxTopLogprobs, top));
  }
  validate(request.sampling, options.vocabulary);
}

namespace {}  // namespace

class Engine::Loop {
 public:
  Loop(std::unique_ptr<Backend> backend, Tokenizer tokenizer, EngineOptions engine_options)
      : options(std::move(engine_options)),
        tokenizer_(std::move(tokenizer)),
        backend_(std::move(backend)),
        scheduler_(
            {options.lanes, options.capacity.rows, options.chunk, options.capacity.pages, options.step_budget.count()}),
        scratch_(options.vocabulary) {
    ensure(pages_for(options.context) <= options.capacity.pages, "one request's context fits the pool");
    thread_ = std::thread([this] { run(); });
  }

  ~Loop() {
    post([](Mail& mail) { mail.closing = true; });
    thread_.join();
  }

  RequestId submit(Request request, EventSink sink) {
    // Built here, so that a request with many stop strings costs the running ones nothing.
    Open open{std::make_unique<Generation>(request, tokenizer_, options), std::move(sink), Clock::now()};
    RequestId id = 0;
    post([&](Mail& mail) {
      if (open_count_ >= options.lanes + options.max_queue) {
        throw QueueFull(fmt::format("The queue is full, with {} requests; try again shortly.", options.max_queue));
      }
      ++open_count_;
      id = ++last_id_;
      // Here, so that a request shows as waiting during a long step, and under the lock, so that this event is its
      // first.
      publish(RequestQueued{id, request.prompt.size(), *request.max_tokens, request.choice});
      mail.arrivals.push_back({id, std::move(request.prompt), std::move(request.cache_salt), std::move(open)});
    });
    return id;
  }

  void cancel(RequestId id) {
    post([&](Mail& mail) { mail.cancellations.push_back(id); });
  }

  std::optional<std::string> failure() const {
    const std::scoped_lock lock(mutex_);
    return failure_;
  }

  Seconds step_age() const {
    const Clock::time_point started = step_started_;
    return started == Clock::time_point() ? Seconds(0) : Clock::now() - started;
  }

  const EngineOptions options;

 private:
  using Clock = std::chrono::steady_clock;

  struct Open {
    std::unique_ptr<Generation> generation;
    EventSink sink;
    Clock::time_point arrived;
  };
  struct Arrival {
    RequestId id;
    std::vector<Token> prompt;
    std::string salt;
    Open open;
  };
  struct Mail {
    std::vector<Arrival> arrivals;
    std::vector<RequestId> cancellations;
    bool closing = false;
  };

  template <class Write>
  void post(const Write& write) {
    const std::scoped_lock lock(mutex_);
    write(mail_);
    mail_came_.notify_one();
  }

  Mail take_mail() {
    std::unique_lock lock(mutex_);
    mail_came_.wait(lock, [this] { return !open_.empty() || !mail_.arrivals.empty() || mail_.closing; });
    return std::exchange(mail_, {});
  }

  void run() {
    for (bool closing = false; !closing;) {
      Mail mail = take_mail();
      closing = mail.closing;
      for (Arrival& arrival : mail.arrivals) {
        scheduler_.add(arrival.id, std::move(arrival.prompt), std::move(arrival.salt));
        open_.emplace(arrival.id, std::move(arrival.open));
      }
      // Once the engine has stopped, every request ends for that reason, whether or not a cancellation came first.
      for (const RequestId id : mail.cancellations) {
        if (!failure_ && open_.contains(id)) deliver(id, open_.at(id).generation->end(Finish::cancelled));
      }
      if (!closing && !failure_ && !open_.empty()) step_or_fail();
      while ((closing || failure_) && !open_.empty()) {
        const auto& [id, open] = *open_.begin();
        deliver(id,
                failure_ ? open.generation->end(Finish::error, *failure_) : open.generation->end(Finish::cancelled));
      }
    }
  }

  void step_or_fail() {
    const Clock::time_point started = step_started_ = Clock::now();
    try {
      const Step& step = scheduler_.plan(cost_);
      publish_beginning(step);
      expire_waiting(started);
      run_step(step);
      const double seconds = Seconds(Clock::now() - started).count();
      // A back end may still be at work on a step that gives no results.
      if (!step.owners.empty()) cost_.learn(step.work, seconds);
      publish_end(seconds);
    } catch (const std::exception& error) {
      const std::scoped_lock lock(mutex_);
      failure_ = fmt::format("The engine has stopped and needs a restart: {}", error.what());
    }
    step_started_ = Clock::time_point();
  }

  void expire_waiting(Clock::time_point now) {
    while (!scheduler_.waiting().empty()) {
      const RequestId oldest = scheduler_.waiting().begin()->first;
      Open& open = open_.at(oldest);
      if (now - open.arrived <= options.queue_timeout) return;
      deliver(oldest, open.generation->end(Finish::expired,
                                           fmt::format("The request waited more than {} s to start; try again later.",
                                                       options.queue_timeout.count())));
    }
  }

  void run_step(const Step& step) {
    backend_->submit(step.batch);
    for (std::size_t first = 0; first < step.owners.size(); first += options.capacity.logit_rows) {
      const std::size_t count = std::min(options.capacity.logit_rows, step.owners.size() - first);
      const auto owners = std::span(step.owners).subspan(first, count);
      backend_->can_draw() ? answer_from_draws(first, owners) : answer_from_logits(first, owners);
    }
  }

  void answer_from_logits(std::size_t first, std::span<const RequestId> owners) {
    const std::span<float> logits = backend_->logits(first, owners.size());
    for (std::size_t i = 0; i < owners.size(); ++i) {
      const auto row = logits.subspan(i * options.vocabulary, options.vocabulary);
      deliver(owners[i], open_.at(owners[i]).generation->advance(row, scratch_));
    }
  }

  // Only the requests that need more than a plain draw have their logits fetched.
  void answer_from_draws(std::size_t first, std::span<const RequestId> owners) {
    draws_.clear();
    for (const RequestId id : owners) draws_.push_back(open_.at(id).generation->plain_draw().value_or(Draw{}));
    const std::span<const Token> drawn = backend_->draw(first, draws_);
    drawn_.assign(drawn.begin(), drawn.end());
    for (std::size_t i = 0; i < owners.size(); ++i) {
      Generation& generation = *open_.at(owners[i]).generation;
      generation.plain_draw() ? deliver(owners[i], generation.advance(drawn_[i]))
                              : answer_from_logits(first + i, owners.subspan(i, 1));
    }
  }

  void deliver(RequestId id, Event event) {
    if (event.token) publish(TokenMade{id});
    if (!event.finish) {
      scheduler_.append(id, *event.token);
      return open_.at(id).sink(std::move(event));
    }
    const Sequence sequence = scheduler_.remove(id);
    event.cached_tokens = sequence.cached_tokens;
    event.times_paused = sequence.times_paused;
    --open_count_;
    publish(RequestEnded{id, *event.finish, scheduler_.pool_use()});
    open_.extract(id).mapped().sink(std::move(event));
  }

  void publish(const EngineEvent& event) const {
    if (options.listener) options.listener(event);
  }

  void publish_beginning(const Step& step) {
    lanes_.clear();
    for (const auto& [id, sequence] : scheduler_.residents()) {
      lanes_.push_back({id, sequence.computed - sequence.step_rows, sequence.step_rows, sequence.cached_tokens});
    }
    publish(StepBegan{lanes_, step.paused, step.passed, scheduler_.pool_use()});
  }

  void publish_end(double seconds) {
    ops_.clear();
    for (const OpSeconds& op : backend_->op_seconds()) ops_.push_back({op.kind, op.seconds});
    publish(StepRan{seconds, ops_});
  }

  const Tokenizer tokenizer_;

  // The engine thread's own.
  std::unique_ptr<Backend> backend_;
  Scheduler scheduler_;
  StepCost cost_;
  std::map<RequestId, Open> open_;
  std::vector<float> scratch_;
  std::vector<Draw> draws_;
  std::vector<Token> drawn_;
  std::vector<StepBegan::Lane> lanes_;
  std::vector<StepRan::Op> ops_;

  mutable std::mutex mutex_;
  std::condition_variable mail_came_;
  Mail mail_;
  RequestId last_id_ = 0;
  std::optional<std::string> failure_;  // Only the engine thread writes it.

  std::atomic<std::size_t> open_count_ = 0;
  std::atomic<Clock::time_point> step_started_{};  // The epoch between steps.

  std::thread thread_;
};

Engine::Engine(std::unique_ptr<Backend> backend, Tokenizer tokenizer, EngineOptions options)
    : loop_(std::make_unique<Loop>(std::move(backend), std::move(tokenizer), std::move(options))) {}

Engine::~Engine() = default;

RequestId Engine::submit(Request request, EventSink sink) {
  validate(request, options());
  const std::size_t room = options().context - request.prompt.size();
  request.max_tokens = std::min(room, request.max_tokens.value_or(room));
  if (request.thinking_budget) request.thinking_budget = std::min(*request.thinking_budget, *request.max_tokens);
  if (!request.sampling.seed) request.sampling.seed = fresh_seed();
  return loop_->submit(std::move(request), std::move(sink));
}

void Engine::cancel(RequestId id) { loop_->cancel(id); }

std::optional<std::string> Engine::failure() const { return loop_->failure(); }

Seconds Engine::step_age() const { return loop_->step_age(); }

const EngineOptions& Engine::options() const { return loop_->options; }

}  // namespace assay
