// The two pictures on a certificate's page. On a wide screen a layer is at the same place in both. Each is empty when
// it has nothing to show.
#pragma once

#include "certify/certificate.h"
#include "certify/report_markup.h"

namespace assay {

// A cell for each tap, and the legend. A cell links to the element whose id is the tap's name.
Markup heat_map(const Certificate& certificate);

Markup drift_curve(const Certificate& certificate);

// The largest of a tap's three figures, each as a share of its tolerance. NaN if any is.
double tolerance_used(const TapResult& result);

// "42%", or at the ends "<1%" and ">999%".
std::string display_share(double share);

}  // namespace assay
