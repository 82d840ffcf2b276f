#include "backend/audit.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "backend/backends.h"

namespace assay {
namespace {

// The best instruction set below `target` that is not known to fail, or the CPU in place of a GPU.
std::string way_round(const Audit& audit, const std::string& target) {
  const std::vector<std::string> sets = instruction_sets();
  const auto has_failed = [&](const std::string& isa) {
    return std::ranges::any_of(audit, [&](const KernelResult& each) { return each.target == isa && !each.passed; });
  };
  const auto next = std::find_if_not(std::ranges::find(sets, target), sets.end(), has_failed);
  return next == sets.end() ? "--device cpu" : "--isa " + *next;
}

}  // namespace

double total_seconds(const Audit& audit) {
  double seconds = 0;
  for (const KernelResult& result : audit) seconds += result.seconds;
  return seconds;
}

void require_passed(const Audit& audit) {
  const auto first = std::ranges::find(audit, false, &KernelResult::passed);
  if (first == audit.end()) return;
  std::vector<std::string_view> kernels;
  for (const KernelResult& result : audit) {
    if (!result.passed && result.target == first->target) kernels.push_back(result.kernel);
  }
  const bool one = kernels.size() == 1;
  throw KernelMismatch(
      fmt::format("On {}, the {} \"{}\" {} with the scalar reference, so answers would be wrong; run models with {}.",
                  first->target, one ? "kernel" : "kernels", fmt::join(kernels, "\", \""),
                  one ? "disagrees" : "disagree", way_round(audit, first->target)));
}

}  // namespace assay
