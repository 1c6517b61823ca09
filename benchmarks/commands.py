"""The command line from a cold shell, in wall time."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Comparison, Options, Timing, timed_command, with_jobs

from regionsvm.data.readers.listing import counted

DECODE = """
import sys, pathlib, concurrent.futures, PIL.Image
def decode(path): PIL.Image.open(path).load()
with concurrent.futures.ThreadPoolExecutor(int(sys.argv[2])) as pool:
    list(pool.map(decode, pathlib.Path(sys.argv[1]).iterdir()))
"""


def comparisons(options: Options) -> Iterator[Comparison]:
    def regionsvm(*words: object) -> Timing:
        command = [sys.executable, "-m", "regionsvm", words[0], "--cores", options.cores]
        return timed_command(*command, *words[1:], cwd=options.scratch)[0]

    names = ("paper",) if options.small else ("paper", "tuned")
    regionsvm("demo", "--results", "compiling", *["--", "paper/model.npz"] * options.small)
    if not options.small:
        demo = with_jobs(regionsvm("demo"), options.scratch / "results")
        yield Comparison("`regionsvm demo`, with its report", "", demo)
    for count in (1, 1000):
        folder = copies(options.paths(count), options.scratch / f"{count} images")
        decoding, _ = timed_command(sys.executable, "-c", DECODE, folder, options.cores)
        for name in names:
            words = "predict", Path("compiling", "demo", name, "model.npz"), folder
            ours = min((regionsvm(*words) for _ in range(2)), key=lambda timing: timing.seconds)
            images = counted(len(list(folder.iterdir())), "image")
            work = f"`predict`, {images}, `{name}` model of the demo"
            yield Comparison(work, "decoding alone", ours, decoding)


def copies(paths: list[Path], folder: Path) -> Path:
    folder.mkdir()
    for path in paths:
        shutil.copy(path, folder)
    return folder
