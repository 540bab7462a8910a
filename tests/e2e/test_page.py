"""`prof report --html`, in real Chromium."""

import contextlib
import os
import shutil

import pytest
from harness import BUILD, LIBRARY, ROOT, needs_perf, with_doubles
from playwright.sync_api import expect
from stalls import true_times

MARKUP = "</script><b>"
HOT_PROGRAM = b"""#include <mpi.h>
int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int step = 0; step < 5; ++step) {
    // caf\xe9 </script><b>
    for (volatile long turn = 0; turn < rank * 100000000L; ++turn) continue;
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Finalize();
  // Near.
  // Near.
  // Near.
  // Far from any hot line.
}
""".replace(b"\n", b"\r\n")


@contextlib.contextmanager
def opened(browser, job, *flags):
    """The page must log nothing, ask for nothing, and have a value everywhere."""
    path = job.folder / "report.html"
    job.prof("report", "--html", path, *flags)
    page = browser.new_page(viewport={"width": 1240, "height": 900})
    noise = []
    for event in "console", "pageerror", "request":
        page.on(event, lambda what: noise.append(getattr(what, "url", what)))
    page.goto(path.as_uri())
    yield page
    shown = page.evaluate("[...document.querySelectorAll('header, section')].map(e => e.innerHTML)")
    assert shown and not any(word in "".join(shown) for word in ("NaN", "undefined", "Infinity"))
    assert noise == [path.as_uri()]
    page.close()


def column(page, table, index):
    rows = page.get_by_role("group", name=table, exact=True).locator("tbody tr")
    place = f"nth-child({index + 1})" if index >= 0 else f"nth-last-child({-index})"
    return rows.locator(f"td:{place}").all_inner_texts()


def division(page):
    parts = page.get_by_role("group", name="How the time divides").locator(".legend span")
    words = (text.rstrip("%").rsplit(" ", 1) for text in parts.all_inner_texts())
    return {name: float(share) for name, share in words}


def waiting_by_row(page, rows):
    """Whether each row of the time chart is a fifth orange or more."""
    return page.locator("canvas").evaluate(
        """(canvas, rows) => [...Array(rows).keys()].map(row => {
            const height = Math.floor((canvas.height - 22) / rows);
            const copy = new OffscreenCanvas(canvas.width - 52, height).getContext("2d");
            copy.drawImage(canvas, -52, -row * height);
            const {data} = copy.getImageData(0, 0, copy.canvas.width, height);
            let orange = 0;
            for (let at = 0; at < data.length; at += 4) orange += data[at] > data[at + 2] + 20;
            return orange > data.length / 4 / 5;
        })""",
        rows,
    )


def tip_over(page, locator):
    locator.hover()
    return page.locator(".tip").inner_text()


@true_times
def test_the_controls_work_and_names_stay_text(browser, any_job):
    any_job.launch(2, "delays", "chain", MARKUP, env={"LIBPROF_STACK_DEPTH": 8})
    with opened(browser, any_job, "--steps", MARKUP) as page:
        finding = any_job.report()["findings"][0]
        said = page.locator(".findings li").first.locator("p").all_inner_texts()
        assert said == [finding["text"], finding["advice"]]
        shares = division(page)
        assert shares["waiting"] > 20 and sum(shares.values()) == pytest.approx(100, abs=0.5)
        expect(page.locator(".figures")).to_contain_text("serialisation")
        assert column(page, "NVTX ranges", 0) == [MARKUP]
        expect(page.locator("#steps")).to_contain_text(f"20 steps, from the range {MARKUP}")
        assert MARKUP in page.title() and page.locator("b:not(.figures b)").count() == 0

        assert waiting_by_row(page, 2) == [True, False]
        view = page.locator("output")
        views = [view.inner_text()]
        for name in "Zoom in", "Later", "Earlier", "Zoom out":
            page.get_by_role("button", name=name).click()
            views.append(view.inner_text())
            assert views[-1] != views[-2]
        box = page.locator("canvas").bounding_box()
        page.mouse.move(box["x"] + 300, box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 500, box["y"] + 80)
        page.mouse.up()
        expect(view).to_contain_text("rank 1")
        page.get_by_role("button", name="Whole run").click()
        expect(view).to_have_text(views[0])

        ranks = page.get_by_role("group", name="Ranks", exact=True)
        for order in ["1", "0"], ["0", "1"]:
            ranks.get_by_role("button", name="compute").click()
            assert column(page, "Ranks", 0) == order
        page.get_by_label("Show the cost of").select_option("collectives")
        assert "collectives: " in tip_over(page, page.locator("#time-by-rank svg g").first)

        cell = page.get_by_role("img", name="Communication matrix").locator("g rect")
        assert tip_over(page, cell) == "rank 1 to rank 0\n20 messages, 80 B"
        page.get_by_label("Point-to-point traffic in").select_option("messages")
        node = page.get_by_role("img", name="Communication graph").locator("circle").first
        assert tip_over(page, node) == "rank 0\nsent 0 messages\nreceived 20 messages"

        assert (
            page.get_by_role("img", name="Memory and utilisation").locator("polyline").count() == 4
        )

        frames = page.locator(".flame button")
        frames.filter(has_text="MPI_Recv").click()
        assert frames.all_inner_texts() == (
            ["all ranks", "main", "RunScenario", "RunChain", "Loop", "Chain", "MPI_Recv"]
        )
        page.get_by_label("Find a function").fill("recv")
        assert page.locator(".flame button:not(.dimmed)").all_inner_texts() == ["MPI_Recv"]


def test_chosen_ranks_keep_their_own_times(browser, any_job):
    any_job.launch(2, "delays", "chain", "step")
    with opened(browser, any_job) as page:
        compute = column(page, "Ranks", 2)
    with opened(browser, any_job, "--ranks", 1) as page:
        assert column(page, "Ranks", 0) == ["1"] and column(page, "Ranks", 2) == compute[1:]
        expect(page.locator(".scope")).to_contain_text("rank 1")


def test_unknown_waiting_is_not_drawn_as_none(browser, any_job):
    any_job.launch(2, "ranges", "alone", "steps")
    with opened(browser, any_job) as page:
        expect(page.locator("#waiting")).to_contain_text("Not known")
        assert "waiting" not in division(page)
        assert "\nwaiting" not in tip_over(page, page.locator("#time-by-rank svg g").first)
        assert column(page, "Ranks", -2) == ["not known"] * 2


def test_hot_lines_in_their_code(browser, any_job):
    needs_perf()
    source = any_job.folder / "hot.c"
    source.write_bytes(HOT_PROGRAM)
    any_job.run("mpicc.mpich", "-g", "hot.c", "-o", "hot")
    any_job.run(*any_job.mpirun(2), "./hot", env={"LD_PRELOAD": LIBRARY})
    with opened(browser, any_job) as page:
        assert "volatile long" not in page.content() and page.locator("#source").count() == 0
    with opened(browser, any_job, "--source") as page:
        _, share, number, code = page.locator("tr", has_text="volatile").locator("td").all()
        assert float(share.inner_text().rstrip("%")) > 80 and number.inner_text() == "8"
        # It comes second if the tests beside this one take the ranks' cores.
        late = [finding["kind"] for finding in any_job.report()["findings"]].index("late_rank")
        expect(code).to_contain_text(f"finding {late + 1}:")
        assert f"    // caf\ufffd {MARKUP}" in page.locator("#source code").all_text_contents()
        assert "Far from" not in page.content() and page.locator("#source .warning").count() == 0

    def huge():
        source.touch()
        os.truncate(source, 1 << 30)

    for replace, problem in [
        (lambda: source.write_bytes(HOT_PROGRAM), "changed after the run"),
        (lambda: source.write_text("int x;\n"), "only 1 line"),
        (lambda: source.write_bytes(b"\0" + HOT_PROGRAM), "not a text file"),
        (huge, "larger than"),
        (lambda: os.mkfifo(source), "not a regular file"),
        (lambda: None, "No such file"),
    ]:
        source.unlink()
        replace()
        with opened(browser, any_job, "--source") as page:
            expect(page.locator("#source .warning")).to_contain_text(problem)
            expect(page.locator("#source .hot").first).to_contain_text("%")


def test_gpus(browser, any_job):
    any_job.launch(2, "gpu", "mpi", "train", "id", env=with_doubles())
    with opened(browser, any_job) as page:
        assert len(column(page, "GPUs", 0)) == len(any_job.report()["gpu"]["devices"])
        assert "AllReduce" in column(page, "NCCL operations", 0)
        assert "communication: " in tip_over(page, page.locator("#gpus svg g").first)


@pytest.mark.parametrize("command", [("delays", "nothing"), ("ranges", "killed")])
def test_a_run_with_little_in_it(browser, any_job, command):
    any_job.launch(1, *command, status=None)
    with opened(browser, any_job) as page:
        expect(page.locator("#communication")).to_contain_text("No point-to-point message")


def test_a_process_with_no_mpi(browser, any_job):
    any_job.run(any_job.program("gpu"), "everything", env=with_doubles())
    with opened(browser, any_job) as page:
        assert column(page, "Kernels", 0) and column(page, "Copies", 0)


@pytest.mark.unsanitized
def test_4096_ranks(browser, any_job):
    any_job.run(BUILD / "tests" / "simulate", any_job.logs / "runs" / "halo", 4096, 20)
    with opened(browser, any_job) as page:
        assert (any_job.folder / "report.html").stat().st_size < 10_000_000
        expect(page.locator(".findings li").first).to_contain_text("begins on rank 7,")
        page.get_by_label("Go to rank").fill("7")
        assert waiting_by_row(page, 32) == [rank != 7 for rank in range(32)]
        assert tip_over(page, page.locator("#time-by-rank svg g").first).startswith("rank 7\n")
        ranks = page.get_by_role("group", name="Ranks", exact=True)
        ranks.get_by_label("Filter").fill("node63")
        ranks.get_by_role("button", name="Show more").click()
        assert column(page, "Ranks", 0) == [str(rank) for rank in range(4032, 4096)]


def test_functions_regions_and_the_split_of_the_time(browser, any_job):
    shutil.unpack_archive(ROOT / "tests/formats/4/regions_serial.tar.xz", any_job.folder)
    with opened(browser, any_job, "regions_serial") as page:
        assert set(column(page, "Functions between MPI calls", 0)) == {"Prepare", "Serial"}
        assert column(page, "OpenMP regions", 2) == ["50"]
        shares = [float(text.rstrip("%")) for text in column(page, "Time, all ranks", 2)]
        assert sum(shares) == pytest.approx(100, abs=0.3)
        expect(page.locator(".figures")).to_contain_text("thread efficiency")
