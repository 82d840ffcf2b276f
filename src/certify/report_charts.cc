#include "certify/report_charts.h"

#include <algorithm>
#include <cmath>

namespace assay {
namespace {

// The upper ends of the shades, as shares of the tolerance.
constexpr std::array kShades{0.01, 0.1, 0.25, 0.5, 0.75, 1.0};

// The gap between numbered layers.
std::size_t label_step(std::size_t layers) { return layers <= 8 ? 1 : layers <= 50 ? 5 : 10; }

// Where layers are columns, the minor labels are hidden. So are those that the guilty layer's would overlap.
Markup layer_label(const Certificate& certificate, std::size_t layer, std::size_t layers) {
  std::string_view look = layer % label_step(layers) == 0 ? "major" : "minor";
  if (const auto& fault = certificate.first_failure; fault && fault->place.layer) {
    const std::size_t distance = std::max(layer, *fault->place.layer) - std::min(layer, *fault->place.layer);
    if (distance <= layers / 24) look = distance == 0 ? "guilty" : "minor";
  }
  return markup(R"(<b class="{}">{}</b>)", look, layer);
}

Markup hover_text(const TapResult& result) {
  if (result.bit_equal && !result.fault) return markup("{}: bit-equal", result.name.text());
  Markup text = markup(
      "{}: {} of its tolerance&#10;error {} (limit {})&#10;worst error {} (limit {})&#10;"
      "scale {:.5f} (limit 1 ± {})&#10;cosine {:.6f}",
      result.name.text(), display_share(tolerance_used(result)), display_figure(result.error),
      display_figure(result.tolerance.error), display_figure(result.worst_error),
      display_figure(result.tolerance.worst_error), result.scale, display_figure(result.tolerance.scale),
      result.cosine);
  if (result.fault) text += markup("&#10;FAILED: {}", result.fault->reason);
  return text;
}

// `caption` shows only where there is room for it.
Markup cell(const TapName& name, const TapResult* result, std::string_view caption) {
  if (result == nullptr) {
    return markup(R"(<a class="cell absent" title="{}: not compared"><span>{}</span></a>)", name.text(), caption);
  }
  const double used = tolerance_used(*result);
  const auto shade = std::count_if(kShades.begin(), kShades.end() - 1, [&](double end) { return !(used <= end); });
  const std::string look = result->fault ? "fault" : result->bit_equal ? "equal" : fmt::format("shade{}", shade);
  const std::string_view mark = result->fault ? "×" : result->bit_equal ? "=" : "";
  return markup(R"(<a class="cell {}" href="#{}" title="{}">{}<span>{}</span></a>)", look, name.text(),
                hover_text(*result), mark, caption);
}

Markup end_cell(const Certificate& certificate, const std::string& tap) {
  const TapName name{std::nullopt, tap};
  const auto result = std::ranges::find(certificate.taps, name, &TapResult::name);
  return markup("<div class=\"end\">{}</div>\n",
                cell(name, result == certificate.taps.end() ? nullptr : &*result, tap));
}

Markup legend() {
  Markup items = markup(R"(<li><i class="cell equal">=</i>bit-equal</li>)");
  for (std::size_t shade = 0; shade < kShades.size(); ++shade) {
    items += markup(R"(<li><i class="cell shade{}"></i>≤ {:.0f}%</li>)", shade, kShades[shade] * 100);
  }
  items += markup(R"(<li><i class="cell fault">×</i>failed</li><li><i class="cell absent"></i>not compared</li>)");
  return markup("<ul class=\"legend\">{}</ul>\n", items);
}

// Places in pixels from the top. Zero and the figures that are not finite have no logarithm, so each gets a line of
// its own, below and above the decades.
class LogAxis {
 public:
  explicit LogAxis(const std::vector<Drift>& drift) {
    std::vector<double> exponents;
    for (const Drift& point : drift) {
      if (!std::isfinite(point.error)) {
        top_ = kApart;
      } else if (point.error <= 0) {
        has_zero_ = true;
      } else {
        exponents.push_back(std::log10(point.error));
      }
    }
    if (exponents.empty()) {
      height_ = kApart;
      return;
    }
    lowest_ = static_cast<int>(std::floor(std::ranges::min(exponents)));
    highest_ = std::max(static_cast<int>(std::ceil(std::ranges::max(exponents))), lowest_ + 1);
  }

  double height() const { return height_; }

  double y_of(double error) const {
    if (!std::isfinite(error)) return 0;
    return error <= 0 ? height_ : y_of_decade(std::log10(error));
  }

  Markup grid() const {
    Markup lines;
    const auto add = [&](double y, const std::string& label) {
      lines += markup(R"(<line class="grid" x1="-28" x2="100%" y1="{0:.1f}" y2="{0:.1f}"/>)"
                      R"(<text x="-34" y="{0:.1f}" dy="4" text-anchor="end">{1}</text>)",
                      y, label);
    };
    if (top_ > 0) add(0, "NaN, ∞");
    if (has_zero_) add(height_, "0");
    if (highest_ == lowest_) return lines;
    const int step = (highest_ - lowest_) / 8 + 1;
    for (int decade = highest_; decade >= lowest_; decade -= step) {
      add(y_of_decade(decade), decade == 0 ? "1" : fmt::format("1e{}", decade));
    }
    return lines;
  }

 private:
  static constexpr double kApart = 30;

  double y_of_decade(double decade) const {
    return std::lerp(has_zero_ ? height_ - kApart : height_, top_, (decade - lowest_) / (highest_ - lowest_));
  }

  double height_ = 220;
  double top_ = 0;
  bool has_zero_ = false;
  int lowest_ = 0;  // Equal to `highest_` when no figure has a logarithm.
  int highest_ = 0;
};

}  // namespace

double tolerance_used(const TapResult& result) {
  const Tolerance& limit = result.tolerance;
  double used = 0;
  for (const auto& [figure, tolerance] :
       {std::pair{result.error, limit.error}, std::pair{result.worst_error, limit.worst_error},
        std::pair{std::abs(result.scale - 1), limit.scale}}) {
    if (std::isnan(figure)) return figure;
    if (figure != 0) used = std::max(used, figure / tolerance);
  }
  return used;
}

std::string display_share(double share) {
  if (!std::isfinite(share)) return display_figure(share);
  if (share > 9.99) return ">999%";
  return share > 0 && share < 0.01 ? "<1%" : fmt::format("{:.0f}%", share * 100);
}

Markup heat_map(const Certificate& certificate) {
  if (certificate.taps.empty()) return {};
  const std::vector<LayerRow> rows = layer_rows(certificate);
  Markup names;
  for (const std::string_view tap : kLayerTaps) names += markup("<span>{}</span>", tap);
  Markup layers;
  for (std::size_t layer = 0; layer < rows.size(); ++layer) {
    Markup cells;
    for (std::size_t column = 0; column < kLayerTaps.size(); ++column) {
      const TapResult* result = rows[layer].taps[column];
      const bool has_figure = result != nullptr && !result->bit_equal;
      cells += cell({layer, std::string(kLayerTaps[column])}, result,
                    has_figure ? display_share(tolerance_used(*result)) : "");
    }
    layers += markup("<div class=\"layer\">{}{}</div>\n", layer_label(certificate, layer, rows.size()), cells);
  }
  return markup(R"(<div class="map"><div class="names"><b>layer</b>{}</div>{}<div class="layers">{}</div>{}</div>{})",
                names, end_cell(certificate, "embedding"), layers, end_cell(certificate, "logits"), legend());
}

// The drawing has no viewBox and places layers by percentages, so its text keeps its size at any width.
Markup drift_curve(const Certificate& certificate) {
  if (certificate.drift.empty()) return {};
  const std::size_t layers = layer_rows(certificate).size();
  const auto across = [&](std::optional<std::size_t> layer) -> std::string {
    return layer ? fmt::format("{:.2f}%", (*layer + 0.5) * 100 / layers) : "-18";
  };
  const LogAxis axis(certificate.drift);
  Markup drawing = axis.grid();
  for (std::size_t layer = 0; layer < layers; layer += label_step(layers)) {
    drawing +=
        markup(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", across(layer), axis.height() + 20, layer);
  }
  if (const auto& fault = certificate.first_failure; fault && fault->place.layer) {
    drawing += markup(R"(<line class="guilty" x1="{0}" x2="{0}" y1="-8" y2="{1}"/>)"
                      R"(<text class="guilty" x="{0}" y="-13" text-anchor="{2}">first failure</text>)",
                      across(fault->place.layer), axis.height(), *fault->place.layer * 2 < layers ? "start" : "end");
  }
  Markup points;
  const Drift* last = nullptr;
  for (const Drift& point : certificate.drift) {
    const std::string x = across(point.name.layer);
    const double y = axis.y_of(point.error);
    const bool finite = std::isfinite(point.error);
    if (last != nullptr && finite) {
      drawing += markup(R"(<line class="curve" x1="{}" y1="{:.1f}" x2="{}" y2="{:.1f}"/>)", across(last->name.layer),
                        axis.y_of(last->error), x, y);
    }
    points += markup("<circle class=\"{}\" cx=\"{}\" cy=\"{:.1f}\" r=\"3\"><title>{}: {}</title></circle>\n",
                     finite ? "point" : "lost", x, y, point.name.text(), display_figure(point.error));
    last = finite ? &point : nullptr;
  }
  return markup(R"(<div class="drift"><svg role="img" aria-label="Drift by layer" height="{}">{}{}</svg></div>)",
                axis.height(), drawing, points);
}

}  // namespace assay
