#include "tui/screen/workers.h"

#include <exception>
#include <utility>

namespace assay::tui {

Workers::Workers(std::function<void()> wake) : wake_(std::move(wake)) {}

Workers::~Workers() {
  for (Job& job : jobs_) job.thread.request_stop();
}

std::stop_source Workers::start(std::function<void(std::stop_token)> job) {
  jobs_.remove_if([](const Job& old) { return old.done.load(); });
  Job& added = jobs_.emplace_back();
  added.thread = std::jthread([this, &added, work = std::move(job)](const std::stop_token& stop) {
    try {
      work(stop);
    } catch (...) {
      post([error = std::current_exception()] { std::rethrow_exception(error); });
    }
    added.done = true;
  });
  return added.thread.get_stop_source();
}

void Workers::post(std::function<void()> result) {
  const std::scoped_lock lock(mutex_);
  posted_.push_back(std::move(result));
  if (posted_.size() == 1) wake_();
}

void Workers::deliver() {
  std::vector<std::function<void()>> results;
  {
    const std::scoped_lock lock(mutex_);
    results.swap(posted_);
  }
  for (const auto& result : results) result();
}

}  // namespace assay::tui
