#include "telemetry/gpu_watch.h"

#include <condition_variable>
#include <mutex>
#include <utility>

namespace assay {
namespace {

constexpr auto kPatience = std::chrono::milliseconds(500);

}  // namespace

// All that the thread touches once it has been told to stop.
struct GpuWatch::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  Take take;  // Empty means stop.
  bool stopped = false;

  void watch(Read read, std::chrono::milliseconds period) {
    if (!read) read = [gpus = std::make_shared<Gpus>()] { return gpus->read(); };
    for (;;) {
      std::vector<GpuReading> readings = read();
      std::unique_lock lock(mutex);
      if (take) take(std::move(readings));
      if (changed.wait_for(lock, period, [this] { return !take; })) return;
    }
  }
};

GpuWatch::GpuWatch(Read read, std::chrono::milliseconds period, Take take) : shared_(std::make_shared<Shared>()) {
  shared_->take = std::move(take);
  thread_ = std::thread([shared = shared_, read = std::move(read), period]() mutable {
    shared->watch(std::move(read), period);
    const std::scoped_lock lock(shared->mutex);
    shared->stopped = true;
    shared->changed.notify_all();
  });
}

GpuWatch::~GpuWatch() {
  std::unique_lock lock(shared_->mutex);
  shared_->take = nullptr;
  shared_->changed.notify_all();
  const bool stopped = shared_->changed.wait_for(lock, kPatience, [this] { return shared_->stopped; });
  lock.unlock();
  stopped ? thread_.join() : thread_.detach();
}

}  // namespace assay
