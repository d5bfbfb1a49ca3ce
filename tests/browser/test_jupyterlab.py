"""Chapter 1 under a live kernel."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from book.tooling.sources import ROOT

pytestmark = pytest.mark.browser

CHAPTER = "01-distances.ipynb"
KERNEL_IS_IDLE = """() => window.jupyterapp?.shell.currentWidget
    ?.sessionContext?.session?.kernel?.status === 'idle'"""
SETTINGS = {
    # Render every cell, and not just those in view.
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
}


@pytest.fixture
def lab(tmp_path):
    """The address of the chapter in a JupyterLab that has settings of its own."""
    shutil.copy(ROOT / "notebooks" / CHAPTER, tmp_path)
    for name, values in SETTINGS.items():
        path = tmp_path / f"jupyter/lab/user-settings/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    token = secrets.token_hex()
    folders = {
        f"JUPYTER_{k}_DIR": str(tmp_path / "jupyter") for k in ("CONFIG", "RUNTIME")
    }
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        "--LabApp.extension_manager=readonly",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=tmp_path,
        env=os.environ | folders | {"JUPYTER_TOKEN": token},
    ) as server:
        try:
            deadline = time.monotonic() + 120
            while not list(tmp_path.glob("jupyter/jpserver-*-open.html")):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            (info,) = tmp_path.glob("jupyter/jpserver-*.json")
            url = json.loads(info.read_text())["url"]
            yield f"{url}lab/tree/{CHAPTER}?token={token}"
        finally:
            server.terminate()


def test_chapter_reads_well_and_its_sliders_are_live(lab, visit):
    page, faults = visit(lab, viewport={"width": 1200, "height": 900})
    page.wait_for_function(KERNEL_IS_IDLE)
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    notebook = page.locator(".jp-Notebook")
    picture = notebook.locator(".widget-html img")
    picture.wait_for()

    prose = " ".join(notebook.locator(".jp-MarkdownOutput").all_inner_texts())
    assert re.search(r"gets \d+\.\d% of the\s+test fish wrong", prose)
    assert not re.search(r"\{\w+\}`|<span|\$\$", prose)
    assert notebook.locator("mjx-container").count() > 20
    assert notebook.locator("mjx-merror, [data-mime-type$='stderr']").count() == 0
    assert notebook.locator(".jp-RenderedImage img").count() >= 3

    handles = notebook.locator(".noUi-handle").all()
    assert len(handles) == 2
    for handle in handles:
        before = picture.get_attribute("src")
        handle.hover()
        page.mouse.down()
        page.mouse.move(1150, handle.bounding_box()["y"])
        page.mouse.up()
        expect(picture).not_to_have_attribute("src", before, timeout=30_000)
    assert faults == []
