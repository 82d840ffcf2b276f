// For tests: runs a kernel's threads on the host, as fibers of one thread. A warp runs as far ahead of the others as
// the kernel's barriers allow, so a missing barrier gives a wrong result every time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "backend/cuda/device.h"

namespace assay::cuda::emulation {

struct Index {
  unsigned x;
  unsigned y;
};

struct Place {
  Index thread;
  Index block;
  Index block_size;
  std::byte* shared;  // Exactly as long as the launch says, and full of NaNs at first.
};

// Of the thread that is running.
const Place& place();

void run_grid(Grid grid, const std::function<void()>& thread_body);

void meet_block();

// Waits for all 32 lanes. One of them then calls `combine` with the `offer` of each.
void meet_warp(void* offer, void (*combine)(std::span<void*, 32> offers));

// In shared memory. A phase ends when its arrivals are in, and the next begins.
struct alignas(8) Barrier {
  std::uint16_t arrivals;
  std::uint16_t missing;
  std::uint16_t parity;

  static Barrier expecting(int count) {
    return {static_cast<std::uint16_t>(count), static_cast<std::uint16_t>(count), 0};
  }
};

// `landing` happens only when a thread has awaited the end of this phase. Threads that the arrival frees run first.
void arrive(Barrier& barrier, std::function<void()> landing = {});

// Waits until the phase under way has another parity than this.
void await_phase(Barrier& barrier, unsigned parity);

// Work that is only sure to have happened once its group is awaited, and so happens no sooner.
enum class Queue { copies, warpgroup };
void defer(Queue queue, std::function<void()> work);
void commit(Queue queue);
void await(Queue queue, std::size_t pending_groups);

}  // namespace assay::cuda::emulation
