// Numbers in a few cells. One that is absent, or is no number, reads as `kUnknown` and never as 0.
#pragma once

#include <optional>
#include <string>

namespace assay::tui {

inline constexpr const char* kUnknown = "–";

// "0.25", "12.5", "9999", "12.3k", "4.56M".
std::string show_number(std::optional<double> number);

// "0.4 ms", "12 ms", "1.25 s", "12.5 s", "3m 05s", "2h 05m", "3d 04h".
std::string show_seconds(std::optional<double> seconds);

// "42%" for 0.42. Only 1 is "100%", and only 0 is "0%".
std::string show_share(std::optional<double> share);

std::string show_bytes(std::optional<double> bytes);

// Absent for a whole of 0.
std::optional<double> share_of(double part, double whole);

}  // namespace assay::tui
