// The little of the CUDA runtime that the back end uses: one GPU and one stream. device.cu implements it, and so does
// emulation/, on the host. Work runs in the order in which it is queued. A fault of the device is a
// `std::runtime_error`, and too little memory an `InputError`.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace assay::cuda {

struct DeviceFacts {
  std::string name;
  int capability;  // Such as 90.
  int multiprocessors;
  std::size_t shared_bytes;  // The most that one block may have.
  std::size_t free_bytes;
  bool has_warpgroups;  // The chip has Hopper's warpgroup products, and this build has code for them.

  // Blocks that start beside an earlier kernel crowd into the first multiprocessors that have room, and stay there.
  // Those that ask for this much shared memory spread over the chip.
  std::size_t spreading_bytes(int blocks) const {
    return shared_bytes / ((blocks + multiprocessors - 1) / multiprocessors + 1) + 1024;
  }
};

// Throws `InputError` with the reason when there is no GPU that this build can use.
DeviceFacts probe_device();

using Memory = std::shared_ptr<void>;

struct Grid {
  int blocks_x;
  int blocks_y;
  int threads;
  std::size_t shared_bytes = 0;
};

class Device {
 public:
  Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const DeviceFacts& facts() const { return facts_; }

  Memory allocate(std::size_t bytes);
  Memory allocate_pinned(std::size_t bytes);  // On the host, for copies that run beside other work.
  void clear(void* place, std::size_t bytes);

  // In either direction. Pinned memory must be left alone until the copy has run; other host memory may only be a
  // source.
  void copy(void* to, const void* from, std::size_t bytes);

  // Every kernel takes one struct, and calls `await_earlier_kernels` before it touches what another kernel does.
  template <class Arguments>
  void launch(void (*kernel)(Arguments), Grid grid, const Arguments& arguments) {
#ifdef ASSAY_CUDA_EMULATION
    launch(grid, [=] { kernel(arguments); });
#else
    launch(grid, reinterpret_cast<const void*>(kernel), &arguments);
#endif
  }

  // A mark stands for the work queued before it was last set. There are two, for double buffering.
  void set_mark(int mark);
  void wait_for_mark(int mark);
  void wait();

  // Records the launches that `queue` makes as a graph, without running them. Calling the result queues them all.
  std::function<void()> record(const std::function<void()>& queue);

 private:
#ifdef ASSAY_CUDA_EMULATION
  void launch(Grid grid, const std::function<void()>& thread_body);
#else
  void launch(Grid grid, const void* kernel, const void* arguments);
#endif

  struct State;
  DeviceFacts facts_;
  std::unique_ptr<State> state_;
};

}  // namespace assay::cuda
