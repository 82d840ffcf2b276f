// Decides what each step computes. It has no thread, clock or device, so it can be simulated.
//
// One rule covers prefill, decode and replay: a sequence's computed tokens catch up with its known ones, and when they
// have, its last row gives the next token. Sequences are admitted in order of arrival and take pages as they grow.
// When the pool runs dry the youngest resident goes back to the head of the queue, and later computes its tokens again.
#pragma once

#include <cstddef>
#include <list>
#include <unordered_map>
#include <vector>

#include "engine/request.h"
#include "engine/state_cache.h"
#include "program/batch.h"

namespace assay {

struct Step {
  Batch batch;
  std::vector<RequestId> owners;  // Of `batch.output_rows`.
};

class Scheduler {
 public:
  struct Limits {
    std::size_t lanes;
    std::size_t rows;
    std::size_t pages;
  };

  explicit Scheduler(Limits limits) : limits_(limits), cache_(limits.pages) {}

  // A sequence must never outgrow the whole pool.
  void add(RequestId id, std::vector<Token> prompt);
  void append(RequestId id, Token token);
  void remove(RequestId id);

  bool idle() const { return places_.empty(); }
  std::size_t pages_in_use() const { return cache_.pages_in_use(); }

  // The next step, which counts as computed. It has rows unless the scheduler is idle. Before the next call, each of
  // its owners must be appended to or removed.
  const Step& plan();

 private:
  struct Sequence {
    RequestId id;
    std::vector<Token> tokens;
    std::size_t computed = 0;
    PageTable pages;  // Empty while it waits.

    std::size_t backlog() const { return tokens.size() - computed; }
  };
  using Queue = std::list<Sequence>;

  void grow_residents();
  void admit();
  void add_rows(Sequence& sequence);

  Limits limits_;
  StateCache cache_;
  Queue residents_;  // Both are oldest first, and every resident is older than all who wait.
  Queue waiting_;
  std::unordered_map<RequestId, Queue::iterator> places_;
  Step step_;
};

}  // namespace assay
