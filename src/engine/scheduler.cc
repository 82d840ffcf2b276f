#include "engine/scheduler.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"

namespace assay {

void Scheduler::add(RequestId id, std::vector<Token> prompt) {
  places_[id] = waiting_.insert(waiting_.end(), {id, std::move(prompt)});
}

void Scheduler::append(RequestId id, Token token) { places_.at(id)->tokens.push_back(token); }

void Scheduler::remove(RequestId id) {
  const Queue::iterator sequence = places_.at(id);
  Queue& queue = sequence->pages.empty() ? waiting_ : residents_;
  cache_.release(sequence->pages);
  queue.erase(sequence);
  places_.erase(id);
}

const Step& Scheduler::plan() {
  grow_residents();
  admit();
  step_.batch.clear();
  step_.owners.clear();
  // Streams come first, so that a long prompt cannot crowd them out of the step.
  for (Sequence& sequence : residents_) {
    if (sequence.backlog() == 1) add_rows(sequence);
  }
  for (Sequence& sequence : residents_) add_rows(sequence);
  ensure(idle() || step_.batch.rows() > 0, "some sequence always advances");
  return step_;
}

void Scheduler::grow_residents() {
  for (auto sequence = residents_.begin(); sequence != residents_.end(); ++sequence) {
    while (!cache_.reserve(sequence->pages, sequence->tokens.size())) {
      const auto youngest = std::prev(residents_.end());
      cache_.release(youngest->pages);
      youngest->computed = 0;
      waiting_.splice(waiting_.begin(), residents_, youngest);
      if (youngest == sequence) return;
    }
  }
}

void Scheduler::admit() {
  while (!waiting_.empty() && residents_.size() < limits_.lanes &&
         cache_.reserve(waiting_.front().pages, waiting_.front().tokens.size())) {
    residents_.splice(residents_.end(), waiting_, waiting_.begin());
  }
}

void Scheduler::add_rows(Sequence& sequence) {
  const std::size_t rows = std::min(sequence.backlog(), limits_.rows - step_.batch.rows());
  if (rows == 0) return;
  step_.batch.add_span(std::span(sequence.tokens).subspan(sequence.computed, rows), sequence.computed, sequence.pages);
  sequence.computed += rows;
  if (sequence.backlog() > 0) return;
  step_.batch.want_last_row();
  step_.owners.push_back(sequence.id);
}

}  // namespace assay
