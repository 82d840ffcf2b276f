// The style sheet of a certificate's page. The heat map has a column for each layer, or on a narrow screen a row.
#pragma once

#include <string_view>

namespace assay {

inline constexpr std::string_view kReportStyle = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2028; --faint: #5b6574; --rule: #dde1e7;
  --good: #17703f; --fair: #8a5a00; --bad: #c4232b; --on-bad: #fff; --bad-wash: #fdeeee; --equal: #d5efdf;
  --curve: #2868b4; --shade0: #eaf0f8; --shade1: #cfe0f3; --shade2: #a5c6ea; --shade3: #6fa4db; --shade4: #2f6fba;
  --shade5: #17437f }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #101318; --card: #191d24; --ink: #e5e9ef; --faint: #9aa5b4; --rule: #303743;
    --good: #62d093; --fair: #e8b95a; --bad: #ff7478; --on-bad: #240507; --bad-wash: #361d21; --equal: #1b3b2b;
    --curve: #7db3f0; --shade0: #222b39; --shade1: #253c5b; --shade2: #295283; --shade3: #316bad; --shade4: #6aa4e4;
    --shade5: #b7d7fa }
}
* { box-sizing: border-box; print-color-adjust: exact }
body { margin: 0 auto; padding: 32px 24px; max-width: 1080px; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums }
h1, p, dd, li { overflow-wrap: anywhere }
h1 { margin: 0; font-size: 26px; line-height: 1.25 }
h2 { margin: 0 0 8px; font-size: 16px }
p, ul, dl { margin: 0 }
ul { padding-left: 20px }
.aside { margin-bottom: 14px; color: var(--faint); font-size: 13px }
header .aside { margin-bottom: 4px; letter-spacing: .08em; text-transform: uppercase }
section { min-width: 0; margin-top: 16px; padding: 18px 20px; border: 1px solid var(--rule); border-radius: 8px;
  background: var(--card) }
.verdict { border-left: 6px solid var(--tone) }
.verdict h2 { margin-bottom: 2px; color: var(--tone); font-size: 22px }
.verdict h2::first-letter { text-transform: uppercase }
.verdict ul { margin-top: 10px; color: var(--faint); font-size: 14px }
.certified { --tone: var(--good) } .self-consistent { --tone: var(--fair) } .failed { --tone: var(--bad) }
.pair { display: grid; grid-template-columns: 1fr 1fr; column-gap: 16px }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 4px 16px; font-size: 14px }
dt { color: var(--faint) }
dd { margin: 0 }
dd span { display: inline-block }
.bad { color: var(--bad); font-weight: 600 }

.map { display: flex; gap: 6px; color: var(--faint); font-size: 12px }
.names, .layer { display: grid; grid-template: 20px repeat(6, 28px) / minmax(0, 1fr); gap: 2px }
.names { flex: 0 0 62px; align-items: center; text-align: right }
.layers { display: flex; flex: 1; gap: 2px; min-width: 0 }
.layer { flex: 1; min-width: 0 }
.map b { display: flex; align-items: center; justify-content: center; font-weight: 400 }
.names b { justify-content: end }
.map .minor { visibility: hidden }
.map .guilty { color: var(--bad); font-weight: 700 }
.end { display: grid; flex: 0 0 24px; margin-top: 22px }
.cell { display: flex; align-items: center; justify-content: center; border-radius: 3px; color: var(--ink);
  font-style: normal; text-decoration: none }
.end .cell { gap: 6px; writing-mode: vertical-rl }
.layer .cell span { display: none }
a.cell:hover, a.cell:focus-visible { z-index: 1; outline: 2px solid var(--ink) }
.shade0 { background: var(--shade0) } .shade1 { background: var(--shade1) } .shade2 { background: var(--shade2) }
.shade3 { background: var(--shade3) } .shade4 { background: var(--shade4) } .shade5 { background: var(--shade5) }
.shade4, .shade5 { color: var(--card) }
.equal { background: var(--equal); color: var(--good) }
.fault { background: var(--bad); color: var(--on-bad); font-size: 17px; font-weight: 700; line-height: 1 }
.layer .fault { z-index: 1; justify-self: center; width: max(100%, 13px) }
.cell span { font-size: 12px }
.absent { border: 1px dashed var(--faint); opacity: .55 }
.legend { display: flex; flex-wrap: wrap; gap: 6px 16px; margin-top: 14px; padding: 0; color: var(--faint);
  font-size: 12px }
.legend li { display: flex; align-items: center; gap: 6px }
.legend i { width: 18px; height: 18px }

.drift { padding: 22px 30px 24px 98px }
svg { display: block; width: 100%; overflow: visible; fill: var(--faint); font-size: 12px }
.grid { stroke: var(--rule) }
.curve { stroke: var(--curve); stroke-width: 2 }
.point { fill: var(--curve); stroke: transparent; stroke-width: 12 }
.lost { fill: var(--card); stroke: var(--bad); stroke-width: 1.5 }
line.guilty { stroke: var(--bad); stroke-dasharray: 4 3 }
text.guilty { fill: var(--bad) }

.scroll { overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-size: 13px }
th, td { padding: 3px 7px; border-top: 1px solid var(--rule); text-align: right; white-space: nowrap }
thead th { border-top: 0; color: var(--faint); font-weight: 400; vertical-align: bottom; white-space: normal }
tr > :first-child { position: sticky; left: 0; background: inherit; font-weight: 400; text-align: left }
tr { background: var(--card); scroll-margin-top: 40vh }
tr.bad { background: var(--bad-wash) }
tr:target { background: var(--shade1) }
code { font: 12px ui-monospace, monospace }

@media (max-width: 720px) {
  body { padding: 20px 10px }
  h1 { font-size: 21px }
  section { padding: 14px 12px }
  .pair { grid-template-columns: 1fr }
  .map, .layers { flex-direction: column }
  .names, .layer { flex: none; grid-template: 20px / 28px repeat(6, minmax(0, 1fr)) }
  .names { position: sticky; top: 0; z-index: 2; background: var(--card); font-size: 11px; text-align: center }
  .map .minor { visibility: visible }
  .end { margin: 0 0 0 30px }
  .end .cell { writing-mode: horizontal-tb }
  .layer .cell span { display: inline; font-size: 11px }
  .layer .fault { font-size: 13px } .layer .fault span { font-size: 10px; font-weight: 400 }
  .drift { padding-right: 4px; padding-left: 76px }
}
)css";

}  // namespace assay
