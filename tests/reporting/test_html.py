"""The report as one HTML file: its markup, how it is saved, and what a browser makes of it."""

import html as entities
import json
import re
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from support import needs
from support.results import result, run, suite

import iobench
from iobench.reporting import html, report, side_by_side
from iobench.reporting.charts.choose import charts_of
from iobench.reporting.output import Output
from iobench.results.model import Failure
from iobench.results.redaction import redact

MARKUP = '</title></text></svg><script>x()</script><img src=x> {{ 7*7 }} "&amp; --> $a$'
SAMPLES = sorted(Path(__file__).parents[2].glob("reports/*/result.json"))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text)

    def values(self, *names):
        return [value for name, value in self.attributes if name in names]


def marked_up(**changes):
    failure = Failure(cause="refused", object=None, offset=0, message=MARKUP, remedy="Ask.")
    runs = [run(), run(nodes=2, seconds=0.1), run(seconds=0.1, status="failed", failures=[failure])]
    texts = {"label": MARKUP, "notes": {MARKUP: MARKUP}, "command": MARKUP, "plan": [MARKUP]}
    return result(runs, **texts | changes)


def test_a_page_is_whole_in_itself_and_text_stays_text():
    measured = marked_up()
    page = Page(html.render(report.document(measured, charts_of(measured.runs))))
    assert not {"script", "img", "iframe"} & set(page.tags) and page.tags.count("svg") == 2
    # The title, the heading, two notes, two charts, the error, the plan and the command.
    assert sum(MARKUP in text for text in page.texts) == 10
    ids, links = page.values("id"), page.values("href", "xlink:href", "src")
    assert len(ids) == len(set(ids)) and {"#summary", "#scaling", "#method"} <= set(links)
    assert set(links) <= {"data:,", *(f"#{name}" for name in ids)}
    assert not re.search(r"url\((?!#)|@import", str(page.attributes) + "".join(page.texts))


def test_a_label_inside_a_chart_stays_text():
    both = side_by_side.document([result([run()], label="</svg><script>"), result([run()])])
    page = Page(html.render(both))
    assert "script" not in page.tags and page.tags.count("svg") == 1
    assert any("</svg><script>" in text for text in page.texts[page.texts.index("GiB/s") :])


def test_a_redacted_page_has_no_names_in_its_text_or_its_charts():
    private = result([run(), run(nodes=2, seconds=0.1)], label="X1 from gpu01")
    pages = [
        html.render(report.document(each, charts_of(each.runs)[-1:]))
        for each in (private, *redact([private]))
    ]
    names = r"acme-secret|llm|store1|corp|gpu0\d"
    assert [len(set(re.findall(names, page))) for page in pages] == [6, 0]


def test_only_a_suite_saves_a_page_and_none_outlives_its_result(tmp_path):
    page, brief = tmp_path / "report.html", result([run(seconds=1)])
    Output(str(tmp_path), "suite").save(brief, final=True)
    assert "<h1>Acme X1</h1>" in page.read_text()
    Output(str(tmp_path), "get").save(brief, final=True)
    assert not page.exists()

    page.write_text("mine")
    Output(str(tmp_path), "get").save(brief, final=True)
    with pytest.raises(iobench.IobenchError, match=r"would replace .*report\.html"):
        Output(str(tmp_path), "suite")
    assert page.read_text() == "mine"


def chromium(folder, *words):
    needs.require_programs("chromium", package="chromium")
    offline = ("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND")
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", *offline]
    command += [f"--user-data-dir={folder}/profile", *words]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


@pytest.fixture(params=["made-up", "markup", *SAMPLES], ids=lambda each: str(each)[-24:])
def saved(request, tmp_path):
    made_up = {"made-up": suite(), "markup": marked_up(label="W" * 90)}
    measured = made_up.get(request.param) or iobench.load(request.param)
    Output(str(tmp_path), "suite").save(replace(measured, complete=True), final=True)
    return tmp_path / "report.html"


# Headless Chromium has no window as narrow as a phone, so the page is measured in a frame.
_MEASURE = """<iframe style="width: %dpx; height: 800px; border: 0" srcdoc="%s"></iframe><script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  all("details").forEach(each => each.open = true);
  const box = each => each.getBoundingClientRect();
  const sticksOut = (a, b) =>
    a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
  const texts = all("svg text").filter(each => each.textContent.trim());
  document.body.textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scrolling: all("#summary table").filter(t => t.offsetWidth > t.parentNode.offsetWidth).length,
    cut: texts.filter(t => sticksOut(box(t), box(t.closest("svg")))).map(t => t.textContent),
    chart_scale: Math.min(...all("svg").map(s => box(s).width / s.viewBox.baseVal.width)),
    contents: all("nav a").filter(a => box(a).width && page.querySelector(a.hash)).length,
    sections: all("h2").length,
  });
};
</script>"""


@pytest.mark.lab("browser")
@pytest.mark.parametrize("width", [360, 1400])
def test_a_page_reads_on_a_phone_and_on_a_desktop(saved, width):
    frame = saved.with_name("frame.html")
    frame.write_text(_MEASURE % (width, entities.escape(saved.read_text())))
    dom = chromium(saved.parent, "--dump-dom", frame.as_uri())
    seen = json.loads(entities.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))
    assert (seen["overflow"], seen["scrolling"], seen["cut"]) == (0, 0, [])
    assert seen["chart_scale"] > 0.9 and seen["contents"] == seen["sections"] > 5


@pytest.mark.lab("browser")
def test_a_page_prints_with_its_summary_on_one_sheet_and_nothing_lost(saved):
    needs.require_programs("pdftotext", package="poppler-utils")
    pdf = saved.with_suffix(".pdf")
    chromium(saved.parent, f"--print-to-pdf={pdf}", "--no-pdf-header-footer", saved.as_uri())
    text = subprocess.check_output(["pdftotext", "-layout", pdf, "-"], text=True)
    first, second, *_ = text.split("\f")
    assert "Read bandwidth" in first and "certification" in first
    assert second.split()[0] == "Contents"
    # A cell that is folded away, or beyond the paper's edge, would be missing.
    figures = re.findall(r"<td>([\d,.]+)(?: \w+)?</td>", saved.read_text())
    printed = re.findall(r"[\d,.]+", text)
    assert figures and not [
        each for each in set(figures) if printed.count(each) < figures.count(each)
    ]
