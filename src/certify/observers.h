// The observers that need no reference. Each keeps a few numbers for each tap.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/hash.h"
#include "certify/certificate.h"
#include "certify/pass.h"

namespace assay {

class Recording final : public Observer {
 public:
  Recording(TraceWriter& writer, std::span<const TapPoint> points) : writer_(writer), points_(points) {}
  void see(const Sighting& sighting) override;

 private:
  TraceWriter& writer_;
  std::span<const TapPoint> points_;
};

class Statistics final : public Observer {
 public:
  explicit Statistics(std::size_t points) : totals_(points) {}
  void see(const Sighting& sighting) override;
  TapStatistics of(std::size_t point) const;

 private:
  struct Totals {
    std::size_t count = 0;
    double squares = 0;
    float lowest = INFINITY;
    float highest = -INFINITY;
    HashChain rows;
  };
  std::vector<Totals> totals_;
};

// Where a tap first went wrong.
struct Finding {
  Place place;
  std::string reason;
  bool in_reference = false;  // The model's own values are sound there.
};

// Finds NaN, infinity and values that have blown up, at every position. A row of zeros counts only where a reference
// shows that it should not be one, since some models map a padding token to zeros. It also finds a reference's NaN and
// infinity.
class Stability final : public Observer {
 public:
  explicit Stability(std::size_t points) : findings_(points) {}
  void see(const Sighting& sighting) override;
  const std::optional<Finding>& of(std::size_t point) const { return findings_[point]; }

 private:
  std::vector<std::optional<Finding>> findings_;
};

}  // namespace assay
