#include "tui/widgets/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/display.h"

namespace assay::tui {
namespace {

// Also false for NaN, and for what would overflow an integer.
bool is_amount(std::optional<double> value) { return value && *value >= 0 && *value < 1e18; }

}  // namespace

std::string show_number(std::optional<double> number) {
  if (!number || !std::isfinite(*number)) return kUnknown;
  const double size = std::abs(*number);
  if (size >= 999.5e6) return fmt::format("{:.3g}G", *number / 1e9);
  if (size >= 999.5e3) return fmt::format("{:.3g}M", *number / 1e6);
  if (size >= 9999.5) return fmt::format("{:.3g}k", *number / 1e3);
  if (size >= 100) return fmt::format("{:.0f}", *number);
  return fmt::format("{:.3g}", *number);
}

std::string show_seconds(std::optional<double> seconds) {
  if (!is_amount(seconds)) return kUnknown;
  if (*seconds > 0 && *seconds < 0.00995) return fmt::format("{:.1f} ms", *seconds * 1e3);
  if (*seconds < 0.9995) return fmt::format("{:.0f} ms", *seconds * 1e3);
  if (*seconds < 9.995) return fmt::format("{:.2f} s", *seconds);
  if (*seconds < 59.95) return fmt::format("{:.1f} s", *seconds);
  const long long whole = std::llround(*seconds);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  if (whole < 86400) return fmt::format("{}h {:02}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}d {:02}h", whole / 86400, whole / 3600 % 24);
}

std::string show_share(std::optional<double> share) {
  if (!is_amount(share)) return kUnknown;
  if (*share > 0 && *share < 0.01) return "<1%";
  return fmt::format("{:.0f}%", (*share < 1 ? std::min(*share, 0.99) : *share) * 100);
}

std::string show_bytes(std::optional<double> bytes) {
  return is_amount(bytes) ? display_bytes(static_cast<std::uint64_t>(*bytes)) : kUnknown;
}

std::optional<double> share_of(double part, double whole) {
  return whole > 0 ? std::optional(part / whole) : std::nullopt;
}

}  // namespace assay::tui
