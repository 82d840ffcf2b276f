// A certificate for people and for programs. Users' text stays text in each.
#pragma once

#include <string>

#include "certify/certificate.h"

namespace assay {

// A table by layer, and the verdict, within 80 columns.
std::string report_text(const Certificate& certificate, bool colored);

std::string report_json(const Certificate& certificate);

// One page that loads nothing else.
std::string report_html(const Certificate& certificate);

}  // namespace assay
