#include "backend/cuda/emulation/threads.h"

#include <ucontext.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...)   // NOLINT(bugprone-reserved-identifier)
#define __sanitizer_finish_switch_fiber(...)  // NOLINT(bugprone-reserved-identifier)
#endif

namespace assay::cuda::emulation {
namespace {

constexpr std::size_t kStackBytes = 128 << 10;

struct Context {
  ucontext_t registers{};
  const void* stack = nullptr;
  std::size_t stack_bytes = 0;
};

struct DeferredWork {
  std::vector<std::function<void()>> open;
  std::deque<std::vector<std::function<void()>>> committed;
};

struct Fiber {
  std::unique_ptr<std::byte[]> stack = std::make_unique_for_overwrite<std::byte[]>(kStackBytes);
  Context context;
  Place place{};
  DeferredWork queues[2];
};

struct Warp {
  std::vector<Fiber*> waiting;
  std::array<void*, 32> offers{};
  void (*combine)(std::span<void*, 32>) = nullptr;
};

struct Phase {
  std::vector<Fiber*> waiting;
  std::vector<std::function<void()>> landings;
};

[[noreturn]] void fault(const char* what) {
  std::fprintf(stderr, "emulated GPU: %s\n", what);
  std::abort();
}

// Fibers live for as long as their thread, and run one kernel's body after another.
class Multiprocessor {
 public:
  Fiber& running() const { return *running_; }

  void run_block(const Place& block, const std::function<void()>& body) {
    body_ = &body;
    alive_ = block.block_size.x;
    warps_.resize(alive_ / 32);
    while (fibers_.size() < alive_) start(*fibers_.emplace_back(std::make_unique<Fiber>()));
    for (unsigned i = 0; i < alive_; ++i) {
      fibers_[i]->place = {{i, 0}, block.block, block.block_size, block.shared};
      // Every other block starts with its last warp.
      (block.block.x + block.block.y) % 2 == 0 ? ready_.push_back(fibers_[i].get())
                                               : ready_.push_front(fibers_[i].get());
    }
    switch_from(host_);
    if (alive_ > 0) fault("some threads wait for others that will never come");
    for (const auto& [barrier, phase] : phases_) {
      if (!phase.landings.empty()) fault("a block ends before its copies have landed");
    }
    phases_.clear();
  }

  void arrive(Barrier& barrier, std::function<void()> landing) {
    Phase& phase = phases_[&barrier];
    if (landing) phase.landings.push_back(std::move(landing));
    if (--barrier.missing > 0) return;
    barrier.missing = barrier.arrivals;
    barrier.parity ^= 1;
    ready_.push_front(running_);
    ready_.insert(ready_.begin(), phase.waiting.begin(), phase.waiting.end());
    phase.waiting.clear();
    switch_from(running_->context);
  }

  void await_phase(Barrier& barrier, unsigned parity) {
    Phase& phase = phases_[&barrier];
    while (barrier.parity == parity) {
      phase.waiting.push_back(running_);
      switch_from(running_->context);
    }
    for (const auto& landing : std::exchange(phase.landings, {})) landing();
  }

  void meet_block() {
    at_barrier_.push_back(running_);
    open_barrier_if_full();
    switch_from(running_->context);
  }

  void meet_warp(void* offer, void (*combine)(std::span<void*, 32>)) {
    const unsigned thread = running_->place.thread.x;
    Warp& warp = warps_[thread / 32];
    if (!warp.waiting.empty() && warp.combine != combine) fault("the lanes of a warp are at different instructions");
    warp.combine = combine;
    warp.offers[thread % 32] = offer;
    if (warp.waiting.size() < 31) {
      warp.waiting.push_back(running_);
      return switch_from(running_->context);
    }
    combine(std::span(warp.offers));
    ready_.insert(ready_.begin(), warp.waiting.begin(), warp.waiting.end());
    warp.waiting.clear();
  }

 private:
  static void start(Fiber& fiber) {
    getcontext(&fiber.context.registers);
    fiber.context.registers.uc_stack = {.ss_sp = fiber.stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
    fiber.context.stack = fiber.stack.get();
    fiber.context.stack_bytes = kStackBytes;
    makecontext(&fiber.context.registers, fiber_main, 0);
    fiber.context.registers.uc_stack = {};  // Else AddressSanitizer clears the stack's shadow at every switch.
  }

  static void fiber_main();

  void open_barrier_if_full() {
    if (at_barrier_.size() < alive_) return;
    ready_.assign(at_barrier_.begin(), at_barrier_.end());
    at_barrier_.clear();
  }

  // To the next thread that is ready, or else back to the host.
  void switch_from(Context& from) {
    running_ = ready_.empty() ? nullptr : ready_.front();
    if (running_ != nullptr) ready_.pop_front();
    Context& to = running_ != nullptr ? running_->context : host_;
    if (&to == &from) return;
    previous_ = &from;
    [[maybe_unused]] void* frames = nullptr;
    __sanitizer_start_switch_fiber(&frames, to.stack, to.stack_bytes);
    swapcontext(&from.registers, &to.registers);
    __sanitizer_finish_switch_fiber(frames, &previous_->stack, &previous_->stack_bytes);
  }

  std::vector<std::unique_ptr<Fiber>> fibers_;
  std::vector<Warp> warps_;
  std::deque<Fiber*> ready_;
  std::vector<Fiber*> at_barrier_;
  std::map<Barrier*, Phase> phases_;
  std::size_t alive_ = 0;
  Fiber* running_ = nullptr;
  Context host_;
  Context* previous_ = nullptr;
  const std::function<void()>* body_ = nullptr;
};

// Kernels name their thread through globals, as CUDA has it.
Multiprocessor& multiprocessor() {
  thread_local Multiprocessor instance;
  return instance;
}

void Multiprocessor::fiber_main() {
  Multiprocessor& self = multiprocessor();
  __sanitizer_finish_switch_fiber(nullptr, &self.previous_->stack, &self.previous_->stack_bytes);
  for (;;) {
    (*self.body_)();
    for (DeferredWork& queue : self.running_->queues) {
      queue.open.clear();
      queue.committed.clear();
    }
    --self.alive_;
    if (!self.at_barrier_.empty()) self.open_barrier_if_full();
    self.switch_from(self.running_->context);
  }
}

DeferredWork& work_of(Queue queue) { return multiprocessor().running().queues[static_cast<int>(queue)]; }

}  // namespace

const Place& place() { return multiprocessor().running().place; }

void run_grid(Grid grid, const std::function<void()>& thread_body) {
  if (grid.threads % 32 != 0 || grid.threads > 1024 || grid.blocks_x < 1 || grid.blocks_y < 1 ||
      grid.blocks_y > 65535) {
    fault("a launch has an invalid grid");
  }
  std::vector<std::byte> shared(grid.shared_bytes);
  for (int y = 0; y < grid.blocks_y; ++y) {
    for (int x = 0; x < grid.blocks_x; ++x) {
      if (!shared.empty()) std::memset(shared.data(), 0xFF, shared.size());
      const Index block{static_cast<unsigned>(x), static_cast<unsigned>(y)};
      multiprocessor().run_block({{}, block, {static_cast<unsigned>(grid.threads), 1}, shared.data()}, thread_body);
    }
  }
}

void meet_block() { multiprocessor().meet_block(); }

void meet_warp(void* offer, void (*combine)(std::span<void*, 32>)) { multiprocessor().meet_warp(offer, combine); }

void arrive(Barrier& barrier, std::function<void()> landing) { multiprocessor().arrive(barrier, std::move(landing)); }

void await_phase(Barrier& barrier, unsigned parity) { multiprocessor().await_phase(barrier, parity); }

void defer(Queue queue, std::function<void()> work) { work_of(queue).open.push_back(std::move(work)); }

void commit(Queue queue) { work_of(queue).committed.push_back(std::exchange(work_of(queue).open, {})); }

void await(Queue queue, std::size_t pending_groups) {
  for (auto& groups = work_of(queue).committed; groups.size() > pending_groups; groups.pop_front()) {
    for (const auto& work : groups.front()) work();
  }
}

}  // namespace assay::cuda::emulation
