"""The reports of made-up certificates, as Python's own parsers read them."""

import json
import math
import random
import re
import subprocess
import unicodedata
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import pytest

KINDS = ["pass", "equal", "fail", "nan", "partial", "empty"]
TAPS = ["q", "k", "v", "attention", "mlp", "output"]
NAMES = [
    b"</title></style><script>x</script><img src=x>",
    b"\" class=\"x' id='y",
    b"&lt;b&gt; &amp {} {0} %s \\u0041 <!-- ]]>",
    b"a\x1b[2Jb\x07\r\n\tc\x7f\xc2\x9b1m",
    b"broken \x9b \xff \xe6\x97",
    ("日本語🙂" * 40).encode(),
]


@pytest.fixture
def report(programs):
    def run(form, kind, layers, *name):
        return subprocess.check_output([programs / "report_tool", form, kind, str(layers), *name]).decode()

    return run


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def parse_page(text):
    """The page's tree. Every element must be closed, in order."""
    builder = TreeBuilder()

    class Parser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            builder.start(tag, dict(attributes))
            if tag == "meta":
                builder.end(tag)

        def handle_endtag(self, tag):
            assert builder.end(tag).tag == tag

        def handle_data(self, data):
            builder.data(data)

    Parser().feed(text)
    return builder.close()


def with_class(root, name):
    return [element for element in root.iter() if name in element.get("class", "").split()]


def is_control(letter):
    return unicodedata.category(letter) == "Cc"


def visible(name):
    return "".join(" " if c in "\n\t" else "" if is_control(c) else c for c in name.decode(errors="replace"))


def test_json_has_its_public_fields(report):
    found = strict_json(report("json", "fail", 5))
    taps, drift = found.pop("taps"), found.pop("drift")
    failure = {
        "layer": 2,
        "tap": "attention",
        "position": 17,
        "probe": "prose",
        "reason": "the error is past its limit",
    }
    assert found == {
        "version": 1,
        "passed": False,
        "verdict": "failed",
        "compared": 32 * 64,
        "first_failure": failure,
        "model": "example/model-135M",
        "weight_format": "q8_0",
        "kv_type": "f16",
        "backend": "cpu (avx2, 4 threads)",
        "fingerprint": "5d1c0e7a94b3f2688c41d07be2a9f315",
        "reference": {
            "path": "traces/source.safetensors",
            "model": "example/source",
            "family": "llama",
            "shape": {"layers": 5, "width": 576, "query_width": 512, "key_width": 192, "vocabulary": 49152},
            "weight_format": "bf16",
            "kv_type": "f32",
            "qk_norm": False,
            "computed_by": "transformers",
            "version": "5.0",
            "source": "77aa",
        },
        "texts": [
            {"what": what, "probe": probe, "passed": True, "failure": None}
            for what, probe in [("tokens", "prose"), ("tokens", "chat"), ("template", "chat")]
        ],
        "unreferenced": [],
        "logits": {
            "head": {"mean_kl": 2e-4, "worst_kl": 3e-3, "top1": 1},
            "free_running": {"mean_kl": 4e-3, "worst_kl": 5e-2, "top1": 0.9996},
        },
        "notes": [],
        "seconds": 12.5,
    }
    assert drift[:2] == [{"layer": None, "tap": "embedding", "error": 0}, {"layer": 0, "tap": "output", "error": 0.004}]
    assert next(tap["failure"] for tap in taps if not tap["passed"]) == failure
    error = taps[1]["error"]
    assert taps[1] == {
        "layer": 0,
        "tap": "q",
        "passed": True,
        "bit_equal": False,
        "positions": 64,
        "error": error,
        "worst_error": 3 * error,
        "cosine": 1 - error * error,
        "scale": 1 + error / 9,
        "tolerance": {"error": 0.04, "worst_error": 0.2, "scale": 0.02},
        "statistics": {"rms": 1.5, "lowest": -31.25, "highest": 412, "checksum": "9f3c2a71d04e88b6"},
        "failure": None,
    }


def test_json_has_null_for_what_is_absent_or_not_finite(report):
    assert [tap["error"] for tap in strict_json(report("json", "nan", 2))["taps"] if not tap["passed"]] == [None] * 3
    empty = strict_json(report("json", "empty", 2))
    assert (empty["passed"], empty["compared"], empty["first_failure"], empty["taps"]) == (False, 0, None, [])
    assert empty["logits"] == {"head": None, "free_running": None}
    assert empty["unreferenced"][:2] == [{"layer": None, "tap": "embedding"}, {"layer": 0, "tap": "q"}]


@pytest.mark.parametrize("layers", [1, 2, 80])
@pytest.mark.parametrize("kind", KINDS)
def test_the_three_reports_agree(report, kind, layers):
    found = strict_json(report("json", kind, layers))
    text = report("text", kind, layers)
    page = parse_page(report("html", kind, layers))
    assert max(map(len, text.splitlines())) <= 80
    verdict = with_class(page, "verdict")[0]
    assert verdict.findtext("h2") == found["verdict"]
    assert text.split("Verdict:")[1].split() == [found["verdict"], *verdict.findtext("p").split()]

    names = [tap["tap"] if tap["layer"] is None else f"layers.{tap['layer']}.{tap['tap']}" for tap in found["taps"]]
    cells = page.findall(".//a[@href]")
    assert [cell.get("href") for cell in cells] == [f"#{name}" for name in names]
    assert [row.get("id") for row in page.findall(".//tbody/tr")] == names
    for cell, tap in zip(cells, found["taps"], strict=True):
        assert cell.text == ("\N{MULTIPLICATION SIGN}" if not tap["passed"] else "=" if tap["bit_equal"] else None)
        if cell.text is None:
            shade = sum(tap["error"] / tap["tolerance"]["error"] > end for end in [0.01, 0.1, 0.25, 0.5, 0.75])
            assert cell.get("class") == f"cell shade{shade}"
            assert f"error {tap['error']:.1e}" in cell.get("title")
    assert len(page.findall(".//a")) == (len(TAPS) * layers + 2 if names else 0)

    points = page.findall(".//circle")
    assert len(points) == len(found["drift"])
    for element in page.findall(".//svg/*"):
        for name in element.attrib.keys() & {"x", "y", "x1", "y1", "x2", "y2", "cx", "cy"}:
            assert math.isfinite(float(element.get(name).removesuffix("%")))
    assert all(0 <= float(point.get("cy")) <= float(page.find(".//svg").get("height")) for point in points)


def test_drift_is_drawn_where_the_axis_says(report):
    page = parse_page(report("html", "fail", 30))
    axis = {label.text: float(label.get("y")) for label in page.findall(".//svg/text[@dy]")}
    for point, drift in zip(page.findall(".//circle"), strict_json(report("json", "fail", 30))["drift"], strict=True):
        error = drift["error"]
        height = axis["1"] + math.log10(error) * (axis["1"] - axis["1e-1"]) if error else axis["0"]
        assert float(point.get("cy")) == pytest.approx(height, abs=0.5)


def test_the_page_loads_nothing(report):
    text = report("html", "fail", 2)
    assert not re.search(r"<(script|link|img|iframe|object)|url\(|@import|src=|href=\"[^#]|://", text)
    policy = parse_page(text).find(".//meta[@http-equiv='Content-Security-Policy']")
    assert policy.get("content").startswith("default-src 'none';")


def test_names_stay_text(report):
    def outline(page):
        return [(element.tag, element.keys(), element.get("class")) for element in page.iter() if element.tag != "span"]

    plain = outline(parse_page(report("html", "fail", 2, "plain")))
    seeded = random.Random(4)
    mixtures = [bytes(seeded.choices(b"".join(NAMES[:-1]), k=seeded.randrange(1, 200))) for _ in range(30)]
    for name in NAMES + mixtures:
        found = strict_json(report("json", "fail", 2, name))
        assert found["model"] == found["first_failure"]["probe"] == name.decode(errors="replace")
        assert found["first_failure"]["layer"] is None

        page = parse_page(report("html", "fail", 2, name))
        assert outline(page) == plain
        assert page.findtext(".//h1") == page.findtext(".//section/ul/li") == visible(name)
        assert with_class(page, "fault")[0].get("title").endswith(f"FAILED: {visible(name)}")

        text = report("text", "fail", 2, name)
        assert set(filter(is_control, text)) == {"\n"}
        assert "".join(text.split()).startswith("Model" + "".join(visible(name).split()) + "Formats")
        for line in text.splitlines():
            assert sum(2 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in line) <= 80
