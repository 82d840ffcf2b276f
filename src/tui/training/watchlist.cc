#include "tui/training/watchlist.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <utility>

#include "base/error.h"

namespace assay::tui {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using runlog::Source;

constexpr Clock::duration kPollPause = 250ms;
constexpr Clock::duration kLongestPollPause = 5s;
// A pipe holds little, and its writer waits when it is full.
constexpr Clock::duration kFlowingPipePause = 5ms;
constexpr Clock::duration kSearchPause = 2s;
constexpr Clock::duration kLongestSearchPause = 60s;
// The view says for how many minutes a log has been quiet.
constexpr Clock::duration kLongestStill = 20s;
// Work that finds nothing new is followed by a rest so many times as long.
constexpr int kRestFactor = 500;

Clock::duration thread_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

bool same_log(const Source& first, const Source& second) {
  return first.kind == second.kind && (first.path / "").lexically_normal() == (second.path / "").lexically_normal();
}

}  // namespace

Watchlist::Watchlist(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (path.empty()) throw InputError("A path is empty; name a log, a folder with logs, or - for a pipe.");
    places_.push_back({path, runlog::find_logs(path)});
    std::error_code ignored;
    has_pipe_ |= path == "-" || fs::is_fifo(path, ignored);
  }
  ensure(match_places(), "there is a path to watch");
}

Logs Watchlist::read_to_end() {
  for (WatchedLog& log : logs_) log.follower.read_to_end();
  return logs_;
}

bool Watchlist::poll() {
  const std::scoped_lock lock(mutex_);
  bool changed = revision_ == 0;
  for (WatchedLog& log : logs_) {
    std::string problem = log.problem;
    try {
      changed |= log.follower.poll();
      if (log.run().format != runlog::Format::kUnknown) problem.clear();
    } catch (const InputError& error) {
      problem = error.what();
    } catch (const fs::filesystem_error& error) {
      problem = fmt::format("Cannot read {} ({}); check its permissions.", log.name(), error.code().message());
    }
    changed |= std::exchange(log.problem, problem) != problem;
    had_rows_ |= !log.run().rows.empty();
  }
  if (changed) ++revision_;
  return changed;
}

bool Watchlist::search() {
  for (Place& place : places_) {
    try {
      if (place.path == "-" ||
          (place.sources.front().kind != Source::Kind::kAwaited && !fs::is_directory(place.path))) {
        continue;
      }
      std::vector<Source> found = runlog::find_logs(place.path);
      if (found.front().kind != Source::Kind::kAwaited) place.sources = std::move(found);
    } catch (const std::runtime_error&) {
      continue;  // What was found there before is still followed, and reports the trouble itself.
    }
  }
  const std::scoped_lock lock(mutex_);
  if (!match_places()) return false;
  ++revision_;
  return true;
}

bool Watchlist::match_places() {
  bool changed = false;
  std::vector<WatchedLog> matched;
  for (const Place& place : places_) {
    for (const Source& source : place.sources) {
      const auto follows_it = [&](const WatchedLog& log) { return same_log(log.follower.source(), source); };
      if (std::ranges::any_of(matched, follows_it)) continue;
      if (const auto known = std::ranges::find_if(logs_, follows_it); known != logs_.end()) {
        matched.push_back(std::move(*known));
        logs_.erase(known);
      } else {
        matched.push_back({runlog::Follower(source), {}});
        changed = true;
      }
    }
  }
  changed |= !logs_.empty();
  logs_ = std::move(matched);
  return changed;
}

void Watchlist::follow(const std::stop_token& stop, const std::function<void()>& on_change) {
  std::mutex sleeping;
  std::condition_variable_any sleeper;
  Clock::time_point search_at = Clock::now() + kSearchPause;
  Clock::time_point told_at = Clock::now();
  while (!stop.stop_requested()) {
    bool changed = false;
    if (Clock::now() >= search_at) {
      const Clock::duration before = thread_time();
      changed = search();
      search_at = Clock::now() + std::clamp((thread_time() - before) * kRestFactor, kSearchPause, kLongestSearchPause);
    }
    const Clock::duration before = thread_time();
    changed |= poll();
    const Clock::duration cost = thread_time() - before;

    const bool reader_waits = reader_waits_.exchange(false);
    if (changed || reader_waits || Clock::now() - told_at >= kLongestStill) {
      told_at = Clock::now();
      on_change();
    }
    // A reader that was turned away gets a whole pause in which to come back.
    Clock::duration pause = has_pipe_ && changed && !reader_waits ? kFlowingPipePause : kPollPause;
    if (!changed && !has_pipe_) pause = std::clamp(cost * kRestFactor, kPollPause, kLongestPollPause);
    std::unique_lock lock(sleeping);
    sleeper.wait_for(lock, stop, pause, [] { return false; });
  }
}

bool Watchlist::try_read(const std::function<void(Logs, std::uint64_t)>& reader) {
  reader_waits_ = true;  // Before the attempt, so that a poll that ends just after it does not miss this.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || revision_ == 0) return false;
  reader_waits_ = false;
  reader(logs_, revision_);
  return true;
}

std::string Watchlist::refusal() const {
  const bool all_fail = std::ranges::none_of(logs_, [](const WatchedLog& log) { return log.problem.empty(); });
  return all_fail && !had_rows_ ? logs_.front().problem : "";
}

}  // namespace assay::tui
