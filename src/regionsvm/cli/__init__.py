"""The `regionsvm` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from regionsvm.cli import predict
from regionsvm.errors import UserError

_WORKFLOWS = ("demo", "benchmark", "train")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


class _Version(argparse.Action):
    """The standard action wants the version at once, which would slow every command down."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("regionsvm"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    available = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    cores = argparse.ArgumentParser(add_help=False)
    cores.add_argument("--cores", type=_count, default=available, metavar="N", help="default: all")
    workflow = argparse.ArgumentParser(add_help=False, parents=[cores])
    workflow.add_argument(
        "--results", metavar="DIR", help="where work and results go (default: results)"
    )
    workflow.add_argument(
        "--settings", type=Path, metavar="YAML", help="changes to the default settings"
    )
    model = argparse.ArgumentParser(add_help=False)
    model.add_argument("model", type=Path, metavar="MODEL")
    data = argparse.ArgumentParser(add_help=False, parents=[workflow])
    data.add_argument(
        "data",
        metavar="DATA",
        help="class folders, a CSV, a VOC tree, COCO JSON, YOLO labels, or a file of bags",
    )
    data.add_argument(
        "--skip-unreadable", action="store_true", help="go on without bad images, and list them"
    )

    parser = argparse.ArgumentParser(
        prog="regionsvm", description="Classify images, and see which regions were the object."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, target: str, text: str, *parents: argparse.ArgumentParser
    ) -> argparse.ArgumentParser:
        epilog = "Whatever follows `--` goes to Snakemake." if name in _WORKFLOWS else None
        added = commands.add_parser(
            name, help=text, description=text, parents=parents, epilog=epilog
        )
        added.set_defaults(target=target)
        return added

    command("demo", "benchmark:demo", "run the whole workflow on built-in data, offline", workflow)
    benchmark = command(
        "benchmark", "benchmark:benchmark", "compare all models on DATA, or on voc2007", data
    )
    benchmark.add_argument(
        "--run", metavar="NAMES", help="experiments, with commas (default: paper,tuned, or bags)"
    )
    train = command("train", "train:train", "train a model, score it and save it", data)
    train.add_argument("--output", type=Path, required=True, metavar="MODEL")
    train.add_argument("--experiment", metavar="NAME", help="default: dinov2, or bags for bags")
    train.add_argument(
        "--tiling", metavar="auto|off|PIXELS", help="describe large images in tiles (default: auto)"
    )
    aims = train.add_mutually_exclusive_group()
    for aim in ("recall", "precision"):
        text = f"set the thresholds for this {aim} on held-out images, such as 0.95"
        aims.add_argument(f"--{aim}", type=float, metavar="SHARE", help=text)
    predict.add_arguments(
        command("predict", "predict:predict", "apply a saved model to images or bags", cores)
    )
    text = "score a saved model on labelled images"
    evaluate = command("evaluate", "evaluate:evaluate", text, model, data)
    evaluate.add_argument("--weights", type=Path, metavar="DIR", help="as for predict")
    evaluate.add_argument("--trust", action="store_true", help="as for predict")
    compare = command(
        "compare", "compare:compare", "check a finished run against the reference results"
    )
    compare.add_argument("folder", type=Path, metavar="DIR", help="such as results/voc2007")
    compare.add_argument("--reference", type=Path, metavar="DIR", help="default: ours, on VOC 2007")
    compare.add_argument(
        "--tolerance", type=float, default=0.5, metavar="POINTS", help="of mAP (default: 0.5)"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    passes_on = "--" in words and words[0] in _WORKFLOWS
    split = words.index("--") if passes_on else len(words)
    options = _parser().parse_args(words[:split])
    options.snakemake = words[split + 1 :]
    try:
        return resolve_name(f"regionsvm.cli.{options.target}")(options)
    except BrokenPipeError:  # as in `regionsvm predict … | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"regionsvm: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("regionsvm: interrupted.", file=sys.stderr)
        return 130
