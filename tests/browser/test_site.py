"""The built site, in Chromium. Set BOOK_SITE to test a copy other than _build/html."""

import functools
import json
import os
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup

from book.tooling.sources import ROOT, code_cells, pages, read

pytestmark = pytest.mark.browser

SITE = Path(os.environ.get("BOOK_SITE", ROOT / "_build/html")).resolve()
PHONE = {"width": 360, "height": 740}
every_page = pytest.mark.parametrize("source", pages(), ids=lambda path: path.stem)

UNRENDERED_MATHS = """() => [
    ...document.querySelectorAll('mjx-merror, mjx-container [style*="color: red"]'),
    ...[...document.querySelectorAll('.math')].filter(m => !m.querySelector('mjx-c')),
].map(element => element.closest('.math')?.textContent)"""
BROKEN_IMAGES = """() => [...document.querySelectorAll('article img')]
    .filter(image => !image.naturalWidth || !image.alt).map(i => i.src.slice(0, 80))"""
PROSE = """() => {
    const article = document.querySelector('article').cloneNode(true);
    const verbatim = 'pre, code, script, .math, .sig, dd strong';
    article.querySelectorAll(verbatim).forEach(e => e.remove());
    return article.textContent;
}"""
# The theme clips what overflows, so look for the elements that stick out.
STICKING_OUT = """() => [...document.querySelectorAll('article *')].filter(element => {
    if (element.getBoundingClientRect().right <= innerWidth + 1) return false;
    if (element.closest('mjx-assistive-mml, .headerlink')) return false;
    for (let e = element.parentElement; e.tagName != 'ARTICLE'; e = e.parentElement)
        if (['auto', 'scroll'].includes(getComputedStyle(e).overflowX)) return false;
    return true;
}).slice(0, 5).map(element => element.outerHTML.slice(0, 150))"""


def name_of(source):
    return source.relative_to(ROOT).with_suffix(".html").as_posix()


@functools.cache
def parsed(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@functools.cache
def anchors(path):
    return {element["id"] for element in parsed(path).select("[id]")}


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """The site's address under a sub-path, as on GitHub Pages."""
    root = tmp_path_factory.mktemp("www")
    (root / "project").symlink_to(SITE)
    handler = functools.partial(QuietHandler, directory=root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/project"
        server.shutdown()


@pytest.fixture(params=["http", "file"])
def address(request, served):
    return served if request.param == "http" else SITE.as_uri()


def check_rendering(page):
    page.evaluate("window.MathJax?.startup?.promise")
    page.evaluate(
        "document.querySelectorAll('article details').forEach(d => d.open = 1)"
    )
    assert page.evaluate(UNRENDERED_MATHS) == []
    assert page.evaluate(BROKEN_IMAGES) == []
    assert page.locator(".traceback, .stderr, .problematic").count() == 0
    raw = r".{0,30}(?:\$|\\[a-z]{3,}|\{[a-z:]+\}|\{\{|\*\*|`).{0,30}"
    assert re.findall(raw, page.evaluate(PROSE)) == []


def check_sliders(page):
    for box in page.locator(".explore").all():
        image = box.locator("img")
        for slider in box.locator("input").all():
            label, start = slider.get_attribute("aria-label"), slider.input_value()
            slider.press("Home")
            seen = {image.get_attribute("src")}
            for _ in range(int(slider.get_attribute("max"))):
                slider.press("ArrowRight")
                seen.add(image.get_attribute("src"))
            assert label and len(seen) > 1, f"The slider {label!r} changes nothing."
            assert image.evaluate("i => i.decode().then(() => i.naturalWidth)")
            slider.click(position={"x": 2, "y": 10})
            assert slider.input_value() == "0"
            slider.fill(start)


@every_page
def test_page_renders_slides_and_fits_a_phone(visit, served, source):
    page, faults = visit(f"{served}/{name_of(source)}")
    check_rendering(page)
    code = "\n".join(cell.source for cell in code_cells(read(source)))
    assert page.locator(".explore").count() >= len(re.findall(r"\bexplore\(", code))
    check_sliders(page)
    page.set_viewport_size(PHONE)
    page.evaluate("fitEquations()")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate(STICKING_OUT) == []
    assert faults == []


@every_page
def test_links_anchors_size_and_download(source):
    path = SITE / name_of(source)
    size = path.stat().st_size
    for element in parsed(path).select("[href], [src]"):
        link = urlsplit(element.get("href") or element.get("src") or "")
        if link.scheme:
            continue
        target = (path.parent / unquote(link.path)).resolve() if link.path else path
        assert target.is_file() and target.is_relative_to(SITE), link.geturl()
        assert not link.fragment or unquote(link.fragment) in anchors(target), link
        size += target.stat().st_size * (element.name == "img")
    assert size < 4_000_000
    if source.suffix == ".ipynb":
        link = parsed(path).select_one("a.btn-download-source-button")["href"]
        assert json.loads((path.parent / link).read_text(encoding="utf-8"))["cells"]


def test_chapter_works_from_the_disk(visit):
    page, faults = visit(f"{SITE.as_uri()}/notebooks/01-distances.html")
    check_rendering(page)
    check_sliders(page)
    assert faults == []


def test_pictures_and_solutions_need_no_scripts(visit, served):
    page, _ = visit(f"{served}/notebooks/01-distances.html", java_script_enabled=False)
    assert page.locator(".explore img").first.bounding_box()["height"] > 200
    assert page.locator(".explore input").first.is_disabled()
    solution = page.locator("details.solution").first
    assert solution.locator("p").first.is_hidden()
    solution.locator("summary").first.press("Enter")
    assert solution.locator("p").first.is_visible()


def test_menu_opens_on_a_phone(visit, served):
    page, _ = visit(f"{served}/notebooks/01-distances.html", viewport=PHONE)
    page.locator(".primary-toggle:visible").click()
    page.locator(".bd-docs-nav a[href$='02-nca.html']").click()
    page.wait_for_url("**/02-nca.html")
    assert page.locator("article h1").inner_text().startswith("2.")


def test_index_leads_to_the_welcome_page(visit, address):
    page, _ = visit(f"{address}/index.html")
    page.wait_for_url("**/book/welcome.html")
    assert page.locator("article h1").is_visible()


def test_search_finds_lsif(visit, address):
    page, faults = visit(f"{address}/search.html?q=LSIF")
    page.get_by_text("Search finished").wait_for()
    for target in ("05-density-ratios", "mlutils.LSIF"):
        assert page.locator(f"#search-results a[href*='{target}']").count() > 0
    assert faults == []
