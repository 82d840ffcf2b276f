// The dashboard's whole screen: the server's state, the tabs, what is wrong, and the keys. It needs no terminal.
#pragma once

#include <optional>
#include <string>

#include "tui/dashboard.h"
#include "tui/screen/tab_set.h"
#include "tui/screen/workers.h"

namespace assay::tui {

struct Outage {
  std::string reason;
  std::string since;  // "14:03:59"
  double seconds = 0;
};

class DashboardView : public View {
 public:
  DashboardView(const DashboardOptions& options, Workers& workers);

  void show(Status status);
  // Until the next status, the last one is marked as out of date.
  void show(Outage outage);

  Element draw(Size size) override;
  bool press(const Key& key) override;

 private:
  Line header(int width) const;
  Lines alerts(int width) const;
  Line footer(int width) const;

  const DashboardOptions& options_;
  Status status_;
  bool has_status_ = false;
  std::optional<Outage> outage_;
  TabSet tabs_;
  std::size_t status_tabs_ = 0;  // So many of the first tabs show nothing but the status.
};

}  // namespace assay::tui
