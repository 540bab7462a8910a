"""`prof view` serves the real XProf on localhost, and its trace viewer runs in real Chromium."""

import os
import shutil
import socket
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

from harness import PROF
from playwright.sync_api import expect, sync_playwright

MODEL = "document.querySelector('tr-ui-timeline-view')?.model"


def wait_for_server(server, url):
    for _ in range(1200):
        assert server.poll() is None
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0:
                return
        time.sleep(0.1)
    raise TimeoutError(url)


def test_the_viewer_shows_ranks_in_order_and_arrows_forwards(any_job):
    any_job.launch(4, "messages", "wildcards")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with (
        any_job.start(PROF, "view", env={"PATH": path}, stderr=None) as server,
        sync_playwright() as driver,
    ):
        url = server.stdout.readline().split()[-1]
        port = urlsplit(url).port
        assert f"ssh -N -L {port}:localhost:{port} " in server.stdout.readline()
        wait_for_server(server, url)
        sockets = any_job.run("ss", "--listening", "--tcp", "--numeric", "--processes").stdout
        hosts = [line.split()[3] for line in sockets.splitlines() if f"pid={server.pid}," in line]
        assert len(hosts) >= 2 and all("127.0.0.1" in host or "[::1]" in host for host in hosts)
        # XProf asks other hosts for fonts and charts, and does without them.
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"],
        )
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(120_000)
        page.goto(url)
        viewer = page.wait_for_selector("iframe[src*=trace_viewer_index]").content_frame()
        viewer.wait_for_function(f"() => {MODEL}?.flowEvents.length > 0")

        labels = viewer.get_by_text(f"({os.uname().nodename})")
        tops = {label.inner_text().split()[1]: label.bounding_box()["y"] for label in labels.all()}
        assert sorted(tops, key=tops.get) == ["0", "1", "2", "3"]

        arrows = viewer.evaluate(
            f"""() => {MODEL}.flowEvents.map(arrow => [
                arrow.startSlice.parentContainer.name, arrow.endSlice.parentContainer.name,
                arrow.end >= arrow.start])"""
        )
        assert {(start[:6], end[:6], forwards) for start, end, forwards in arrows} == {
            (f"rank {rank}", "rank 0", True) for rank in (1, 2, 3)
        }

        # Selecting an event makes the viewer fetch its arguments.
        viewer.evaluate(
            f"""() => {{
                const view = document.querySelector('tr-ui-timeline-view');
                const mark = {MODEL}.flowEvents[0].endSlice;
                const selection = new tr.model.EventSet([mark]);
                view.brushingStateController.changeSelectionFromTimeline(selection);
            }}"""
        )
        expect(viewer.get_by_text('"MPI_COMM_WORLD"').first).to_be_visible(timeout=60_000)
        browser.close()
