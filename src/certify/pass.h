// Runs probes through a back end, and shows each row of each tap to any number of observers. It holds one chunk of one
// tap at a time, so its memory does not grow with the number of layers.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "certify/tap_points.h"
#include "certify/trace.h"
#include "program/backend.h"
#include "program/taps.h"

namespace assay {

struct Place {
  std::size_t probe;
  std::size_t position;
};

// One tap at one position. The logits are seen only at the chosen positions, and every other tap at all.
struct Sighting {
  std::size_t point;  // An index into `Pass::points`.
  Place place;
  std::span<const float> values;
  std::optional<std::size_t> row;   // Where a trace keeps it, if it does.
  std::span<const float> expected;  // The reference's values, or empty.
};

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void see(const Sighting& sighting) = 0;
};

// With `fed`, attention and MLP blocks take the reference's input in place of the model's own, so that error does not
// pile up. Observers still see what each block made of it.
enum class Inputs { own, fed };

class Pass {
 public:
  // `probes` and `reference`, which may be null, outlive this object.
  Pass(const Program& program, std::span<const Probe> probes, const Trace* reference);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  const std::vector<TapPoint>& points() const { return points_; }

  // The back end that `run` takes is made with these, and with a pool for this many tokens.
  Taps taps();
  std::size_t longest_probe() const;

  void run(Backend& backend, const Capacity& capacity, Inputs inputs, std::vector<Observer*> observers);

 private:
  // The rows of one probe that are in the batch.
  struct Chunk {
    std::size_t probe = 0;
    std::size_t first_position = 0;
    std::span<const std::size_t> chosen;
    std::size_t first_row = 0;  // In the trace's streams.
    std::size_t first_chosen_row = 0;
  };

  std::span<const float> read_expected(const TapPoint& point, std::size_t first_row, std::size_t rows);
  void show_rows(std::size_t point, std::span<float> rows);
  void show_logits(Backend& backend, std::size_t slice_rows);

  std::vector<TapPoint> points_;
  std::span<const Probe> probes_;
  const Trace* reference_;

  // The run under way.
  Inputs inputs_ = Inputs::own;
  std::vector<Observer*> observers_;
  Chunk chunk_;
  std::vector<float> expected_;
};

}  // namespace assay
