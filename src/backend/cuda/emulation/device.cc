// For tests: a Device whose memory is the host's heap, full of NaNs until it is written, and whose work runs at once.
#include "backend/cuda/device.h"

#include <cstring>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "backend/cuda/emulation/threads.h"
#include "base/error.h"

namespace assay::cuda {

DeviceFacts probe_device() { return {"emulated GPU", 90, 4, 227 << 10, std::size_t{1} << 30, true}; }

struct Device::State {
  std::optional<std::vector<std::function<void()>>> recording;
};

Device::Device() : facts_(probe_device()), state_(std::make_unique<State>()) {}

Device::~Device() = default;

Memory Device::allocate(std::size_t bytes) {
  constexpr std::align_val_t kAlignment{256};
  return {std::memset(operator new(bytes, kAlignment), 0xFF, bytes),
          [](void* place) { operator delete(place, kAlignment); }};
}

Memory Device::allocate_pinned(std::size_t bytes) { return allocate(bytes); }

void Device::clear(void* place, std::size_t bytes) { std::memset(place, 0, bytes); }

void Device::copy(void* to, const void* from, std::size_t bytes) {
  ensure(!state_->recording, "a graph holds only launches");
  std::memcpy(to, from, bytes);
}

void Device::launch(Grid grid, const std::function<void()>& thread_body) {
  ensure(grid.shared_bytes <= facts_.shared_bytes, "a block's shared memory fits the chip");
  if (!state_->recording) return emulation::run_grid(grid, thread_body);
  state_->recording->emplace_back([grid, thread_body] { emulation::run_grid(grid, thread_body); });
}

void Device::set_mark(int) {}
void Device::wait_for_mark(int) {}
void Device::wait() {}

std::function<void()> Device::record(const std::function<void()>& queue) {
  state_->recording.emplace();
  queue();
  return [launches = *std::exchange(state_->recording, std::nullopt)] {
    for (const auto& launch : launches) launch();
  };
}

}  // namespace assay::cuda
