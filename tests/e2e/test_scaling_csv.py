"""`prof scaling` on jax-hpc-profiler's files, whose times are known."""

import json

import pytest

HEADER = (
    "function,precision,x,y,z,px,py,backend,nodes,jit_time,min_time,max_time,mean_time,std_div,"
    "last_time,generated_code,argument_size,output_size,temp_size"
)


def row(x, px, py, ms, function="fft é", backend="NCCL"):
    times = ",".join(f"{value:.4f}" for value in (3 * ms, ms - 1, ms + 1, ms, 0.5, ms))
    sizes = f"N/A,N/A,N/A,{4096 * x // (px * py)}"
    return f"{function},float32,{x},64,64,{px},{py},{backend},1,{times},{sizes}"


ROWS = [
    row(64, 1, 1, 1600.5),
    row(64, 2, 1, 1000.3125),
    row(64, 2, 2, 800.25),
    row(64, 4, 1, 1600.5),
    row(128, 2, 1, 2000.625),
]
CLEAN = "\n".join(ROWS) + "\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "header": f"{HEADER}\n{CLEAN}",
    "title": f"Timings, 2026, on the cluster\n\n{HEADER.upper()}\n{CLEAN}",
    "title alone": f"Timings{18 * ','}\n{CLEAN}",
    "semicolons": EUROPEAN,
    "thousands": "sep=;\n" + EUROPEAN.replace("1600,5", "1.600,5"),
    "quoted commas": "\n".join(
        ",".join(f'"{cell}"' for cell in line.split(";")) for line in EUROPEAN.splitlines()
    ),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mark": "\ufeff" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "empty sizes": CLEAN.replace("N/A", ""),
    "index": f",{HEADER}\n" + "".join(f"{at},{line}\n" for at, line in enumerate(ROWS)),
    "flops": CLEAN.replace("\n", ",12\n"),
    "last wins": row(64, 1, 1, 5) + "\n" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
}


def scaling(job, text, *options, **keywords):
    (job.folder / "ours.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return job.prof("scaling", "ours.csv", *options, **keywords)


def efficiencies(job, *options, text=CLEAN):
    curves = json.loads(scaling(job, text, "--json", *options).stdout)["curves"]
    return [
        [(point["x"], round(point["efficiency"], 9)) for point in curve["points"]]
        for curve in curves
    ]


def test_strong_weak_and_size(any_job):
    assert efficiencies(any_job) == [[(1, 1), (2, 0.8), (4, 0.5)], [(2, 1)]]
    assert efficiencies(any_job, "--all-decompositions")[0][2:] == [(4, 0.5), (4, 0.25)]
    assert efficiencies(any_job, "--weak", "--against", "gpus")[-1] == [(1, 1), (2, 0.8)]
    assert efficiencies(any_job, "--against", "size", "--where", "ranks=2") == [
        [(64**3, 1), (2 * 64**3, 1)]
    ]
    assert efficiencies(any_job, "--metric", "memory")[0] == [(1, 1), (2, 1), (4, 1)]
    other = CLEAN + row(64, 8, 1, 100, backend="MPI")
    assert efficiencies(any_job, "--where", "size=64x64x64", text=other) == [
        [(8, 1)],
        [(1, 1), (2, 0.8), (4, 0.5)],
    ]


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same(any_job, form):
    options = ["--jhp-csv", "-", "--region", "fft é"]
    assert (
        scaling(any_job, SAVED[form], *options).stdout == scaling(any_job, CLEAN, *options).stdout
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("800.2500,0.5", "fast,0.5"), "line 3: mean_time is fast"),
        (CLEAN.replace(",2,2,", ",2,0,"), "line 3: py is 0"),
        (CLEAN + "fft,float32,64\n", "line 6: it has 3 fields"),
        (CLEAN.replace(".", ","), "line 1: it has 25 fields"),
        (CLEAN + '"fft', "line 6: a quote is not closed"),
        (EUROPEAN.replace("800,2500", "800.2500"), "line 3: mean_time is 800.2500, but other"),
        ("f;float32;1;1;1;1;1;MPI;1;1,000;1,000;1,000;1,000;0;1,000", "which its decimal mark is"),
        (HEADER.replace("px", "width") + "\n" + CLEAN, "line 1: the header has no column px"),
        (CLEAN + "Total,,1,1,1,1,1,,1,1,1,1,1,1,1", "line 6: it has no precision"),
        (CLEAN + ROWS[0].partition("1600.5")[0] + "16", "line 6: it has 13 fields"),
        ("Nothing here\n", "no line has the fields"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_refused_by_line_and_cause(any_job, text, message):
    assert message in scaling(any_job, text, status=1).stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused_with_the_remedy(any_job, encoding):
    error = scaling(any_job, CLEAN.encode(encoding), status=1).stderr
    assert "ours.csv is not UTF-8 text" in error and "CSV UTF-8" in error


def test_an_input_is_never_overwritten(any_job):
    assert "is an input too" in scaling(any_job, CLEAN, "--jhp-csv", "./ours.csv", status=1).stderr


def test_files_of_one_name_stay_apart(any_job):
    (any_job.folder / "new").mkdir()
    (any_job.folder / "new" / "ours.csv").write_text(CLEAN)
    curves = json.loads(scaling(any_job, CLEAN, "new/ours.csv", "--json").stdout)["curves"]
    assert {curve["label"] for curve in curves} == {"ours.csv", "new/ours.csv"}
