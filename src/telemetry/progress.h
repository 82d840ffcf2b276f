// How far start-up has come: a pure function of its events and a clock. Times are seconds on any one steady clock.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/startup_events.h"

namespace assay {

enum class PhaseState { pending, running, done, failed };

struct PhaseView {
  PhaseState state = PhaseState::pending;
  double seconds = 0;  // So far, for one that is running.
};

// A rate covers its own window alone, and stays as it is once that has closed.
struct Pace {
  std::optional<double> bytes_per_second;
  std::optional<double> seconds_left;
};

struct DownloadView {
  FileDownloading file;
  Pace pace;
};

struct WeightsView {
  WeightsRead read;
  double eased = 0;  // From 0 to 1. It follows done / total smoothly, never falls and never leads.
  Pace pace;
};

struct StartupView {
  std::string model;
  std::array<PhaseView, kPhaseNames.size()> phases;
  double seconds = 0;  // Since the load began; once it has ended, the time that it took.
  bool ready = false;
  std::optional<std::string> failure;
  std::optional<DownloadView> download;
  std::optional<Preflight> preflight;
  std::optional<WeightsView> weights;
  std::vector<std::uint64_t> memory;  // The newest 64 readings, oldest first.
  std::optional<KernelsAudited> audit;
  std::optional<ModelLoaded> loaded;

  std::size_t phases_done() const;
  std::optional<Phase> current() const;  // The one that is running or has failed.
};

// Once a load has ended, ready or failed, only `LoadBegan` changes anything. A time that lies behind counts as the
// latest one seen, so threads may read the clock before they take turns.
class StartupProgress {
 public:
  void apply(const StartupEvent& event, double now);
  StartupView view(double now) const;

 private:
  // The time over which a count of bytes grows.
  struct Window {
    double opened = 0;
    std::uint64_t bytes_before = 0;  // A resumed download starts with some.
    std::optional<double> closed = std::nullopt;

    Pace pace(std::uint64_t done, std::uint64_t total, double now) const;
  };

  void on(const LoadBegan& event);
  void on(const PhaseEntered& event);
  void on(const FileDownloading& event);
  void on(const Preflight& event);
  void on(const WeightsRead& event);
  void on(const MemoryRead& event);
  void on(const KernelsAudited& event);
  void on(const ModelLoaded& event);
  void on(const BecameReady& event);
  void on(const LoadFailed& event);

  bool ended() const { return view_.ready || view_.failure; }
  std::optional<Phase> at_work() const { return ahead_ ? ahead_ : view_.current(); }
  bool has_left(Phase phase) const;
  void finish_before(std::size_t index);
  void close_windows();
  void advance(double now);

  StartupView view_;           // As of `now_`, but for the paces.
  std::optional<double> now_;  // None before the first event.
  std::optional<Phase> ahead_;
  Window download_;
  Window weights_;
};

}  // namespace assay
