#include "runlog/follower.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <utility>

#include "base/error.h"
#include "runlog/log_files.h"

namespace assay::runlog {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// While a file is being written again, the run from before stays on show for at most this long.
constexpr auto kRewriteGrace = 3s;

// A writer's buffer may end in mid-line for a long time. After this many seconds, the line is taken to be all there.
constexpr double kQuietUntilFinished = 600;

double seconds(auto duration) { return std::chrono::duration<double>(duration).count(); }

// When rows have come, which is all the pace that a log without times has.
class Arrivals {
 public:
  void note(Clock::time_point time, std::optional<double> progress) {
    constexpr std::size_t kKept = 64;
    if (!recent_.empty() && progress < recent_.back().progress) recent_.clear();
    if (recent_.size() == kKept) recent_.pop_front();
    recent_.push_back({time, progress});
  }

  // One wait may be only the two halves of a single write, so it takes two to make a pace.
  void describe(Activity& activity) const {
    if (recent_.size() < 3) return;
    for (std::size_t index = 1; index < recent_.size(); ++index) {
      const double wait = seconds(recent_[index].time - recent_[index - 1].time);
      activity.arrival_seconds = std::max(activity.arrival_seconds.value_or(0), wait);
    }
    const Arrival& first = recent_.front();
    const Arrival& last = recent_.back();
    if (first.progress && last.progress > first.progress && last.time - first.time >= 1s) {
      activity.progress_per_second = (*last.progress - *first.progress) / seconds(last.time - first.time);
    }
  }

 private:
  struct Arrival {
    Clock::time_point time;
    std::optional<double> progress;
  };
  std::deque<Arrival> recent_;
};

}  // namespace

class Follower::State {
 public:
  explicit State(Source given) : source(std::move(given)), files_(std::make_unique<LogFiles>(source)) {
    if (source.kind == Source::Kind::kFile) files_->use(paths_ = files_of(source));
  }

  const Run& run() const { return (before_rewrite_ ? before_rewrite_ : files_)->run(); }

  bool poll() {
    const bool first = !std::exchange(has_polled_, true);
    bool changed = read(false);
    const bool is_old = activity().quiet_seconds > kQuietUntilFinished && !files_->is_pipe();
    if (is_old && files_->reader().has_unread_end() && !files_->has_finished()) {
      files_->finish();
      changed = true;
    }
    // A program may print much before its first row, so text that comes while it is followed is given time.
    if (files_->has_closed() || (first && !files_->is_pipe())) refuse_if_foreign();

    if (before_rewrite_ && (files_->whole() || Clock::now() - rewritten_at_ > kRewriteGrace)) {
      before_rewrite_.reset();
      changed = true;
    }
    if (changed && !before_rewrite_) {
      summarize_again(first);
      return true;
    }
    const Activity now = activity();
    summary.quiet_seconds = now.quiet_seconds;
    const Status status = status_after(summary, now);
    return std::exchange(summary.status, status) != status;
  }

  void read_to_end() {
    next_listing_ = {};
    read(true);
    files_->finish();
    before_rewrite_.reset();
    if (!files_->exists()) {
      std::error_code error;
      if (std::filesystem::is_directory(source.path, error)) {
        throw InputError("{} holds no training log in a known format: {}.", source.name, known_formats());
      }
      throw InputError("{} does not exist; check the path, or wait until the run has begun.", source.name);
    }
    refuse_if_foreign();
    summary = summarize(run(), activity());
  }

  Source source;
  Summary summary;

 private:
  bool read(bool wait) {
    const bool still_the_same = source.kind == Source::Kind::kFile || Clock::now() < next_listing_ || list_files();
    const Tail::Change change = still_the_same ? files_->read(wait) : Tail::Change::kRewritten;
    if (change == Tail::Change::kRewritten) {
      if (!before_rewrite_) {
        before_rewrite_ = std::move(files_);
        rewritten_at_ = Clock::now();
      }
      files_ = std::make_unique<LogFiles>(source);
      files_->use(paths_);
      files_->read(wait);
    }
    if (change != Tail::Change::kNone) grown_at_ = Clock::now();
    return change != Tail::Change::kNone;
  }

  // False when the run is no longer that of the files.
  bool list_files() {
    const Clock::time_point start = Clock::now();
    if (source.kind == Source::Kind::kAwaited) {
      source = find_logs(source.path).front();
      files_ = std::make_unique<LogFiles>(source);
    }
    paths_ = files_of(source);
    // However large the folder is, looking through it takes a small share of the time.
    next_listing_ = start + std::clamp<Clock::duration>(300 * (Clock::now() - start), 250ms, 60s);
    return files_->use(paths_);
  }

  void refuse_if_foreign() const {
    if (files_->reader().is_foreign()) throw files_->reader().refusal(source.name);
  }

  Activity activity() const {
    Activity now{.quiet_seconds = seconds(Clock::now() - grown_at_), .closed = files_->has_closed()};
    // A file that has grown under our eyes needs no trust in the clock of the machine that holds it.
    if (const auto modified = files_->modified(); modified && !has_seen_growth_) {
      now.quiet_seconds = std::max(0.0, seconds(std::chrono::system_clock::now() - *modified));
    }
    arrivals_.describe(now);
    return now;
  }

  void summarize_again(bool first) {
    if (summary.rows > 0 && summary.rows != run().rows.size()) has_seen_growth_ = true;
    const Summary before = std::exchange(summary, summarize(run(), activity()));
    if (!first && (summary.rows != before.rows || summary.step != before.step)) {
      arrivals_.note(Clock::now(), summary.progress);
    }
  }

  std::vector<std::filesystem::path> paths_;
  std::unique_ptr<LogFiles> files_;
  std::unique_ptr<LogFiles> before_rewrite_;
  Arrivals arrivals_;
  Clock::time_point next_listing_;
  Clock::time_point rewritten_at_;
  Clock::time_point grown_at_ = Clock::now();
  bool has_polled_ = false;
  bool has_seen_growth_ = false;
};

Follower::Follower(Source source) : state_(std::make_unique<State>(std::move(source))) {}
Follower::Follower(Follower&&) noexcept = default;
Follower& Follower::operator=(Follower&&) noexcept = default;
Follower::~Follower() = default;

bool Follower::poll() { return state_->poll(); }
void Follower::read_to_end() { state_->read_to_end(); }
const Source& Follower::source() const { return state_->source; }
const Run& Follower::run() const { return state_->run(); }
const Summary& Follower::summary() const { return state_->summary; }

}  // namespace assay::runlog
