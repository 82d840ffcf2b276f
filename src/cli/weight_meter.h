// Turns the rows that a back end reads into `WeightsRead` events, each followed by a `MemoryRead`. It tells of the
// start, of each 64th of the bytes, of the end, and every tenth of a second while rows come slowly. The listener hears
// one event at a time, in order, whichever threads read the rows.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/startup_events.h"
#include "program/program.h"

namespace assay {

class WeightMeter {
 public:
  // Counts the matrices as their files hold them. The shards are those files, in the order of their names.
  WeightMeter(const Program& program, StartupListener listener);

  void add(WeightId id, std::size_t rows);

 private:
  struct Shard {
    std::string name;
    std::uint64_t done = 0;
    std::uint64_t total = 0;
  };

  struct Weight {
    std::size_t shard;
    std::optional<std::size_t> layer;
    std::uint64_t row_bytes;
  };

  void tell(const Weight& latest);

  const StartupListener listener_;
  std::vector<Weight> weights_;
  std::size_t layers_ = 0;
  std::uint64_t total_ = 0;

  std::mutex mutex_;
  std::vector<Shard> shards_;
  std::uint64_t done_ = 0;
  std::uint64_t done_when_told_ = 0;
  std::chrono::steady_clock::time_point time_when_told_;
};

}  // namespace assay
