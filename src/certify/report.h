// A certificate for people and for programs. Users' text stays text in each.
#pragma once

#include <string>

#include "certify/certificate.h"

namespace assay {

inline constexpr int kReportVersion = 1;

// A table by layer, and the verdict, within 80 columns. Colour only repeats what the text says.
std::string report_text(const Certificate& certificate, bool colored);

// One object on one line, with no line feed. A figure that is NaN or infinite is null.
std::string report_json(const Certificate& certificate);

// One page that loads nothing else.
std::string report_html(const Certificate& certificate);

}  // namespace assay
