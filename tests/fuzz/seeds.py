"""Writes the stored runs of tests/formats to a folder, as inputs of read_run.cc."""

import sys
import tarfile
from pathlib import Path

NEXT_RANK, BUFFER = 0, 2
BUFFER_BYTES = 1 << 16


def piece(kind: int, content: bytes) -> bytes:
    return bytes([kind]) + len(content).to_bytes(2, "little") + content


def frames(trace: bytes) -> bytes:
    """See docs/development/trace-format.md. Long frames are left out, to keep each try quick."""
    pieces, at = b"", 14
    while at < len(trace):
        end = at + 5 + sum((byte & 0x7F) << 7 * i for i, byte in enumerate(trace[at + 1 : at + 5]))
        if end - at < 8192:
            pieces += piece(trace[at + 23] >> 3, trace[at + 28 : end])
        at = end
    return pieces


def buffers(file: bytes) -> bytes:
    each = (file[at : at + BUFFER_BYTES] for at in range(0, len(file), BUFFER_BYTES))
    return b"".join(piece(BUFFER, buffer[:1024] + buffer[-1024:]) for buffer in each)


def main() -> None:
    for path in (Path(__file__).parents[1] / "formats").glob("*/*.tar.xz"):
        with tarfile.open(path) as run:
            files = {m.name: file.read() for m in run if (file := run.extractfile(m))}
        stems = sorted(
            name.removesuffix(".trace.pb") for name in files if name.endswith(".trace.pb")
        )
        ranks = [
            frames(files[f"{stem}.trace.pb"])
            + b"".join(frames(data) for name, data in files.items() if f"{stem}.segment" in name)
            + buffers(files.get(f"{stem}.buffers", b""))
            for stem in stems
        ]
        seed = Path(sys.argv[1]) / f"{path.parent.name}-{path.name.removesuffix('.tar.xz')}"
        seed.write_bytes(piece(NEXT_RANK, b"").join(ranks))


if __name__ == "__main__":
    main()
