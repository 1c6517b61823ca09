"""Every test score, as one CSV file and as the result files of the VOC development kit."""

from pathlib import Path

from regionsvm.evaluation.outcome import Outcome
from regionsvm.figures.text import safe_name
from regionsvm.files import atomic, csv_line, write_text


def write_scores(outcome: Outcome, folder: Path) -> None:
    """Write scores.csv and voc_results/<model>/comp1_cls_test_<class>.txt."""
    # There may be tens of millions of rows, so each name and number becomes text only once.
    images = outcome.test.images.tolist()
    cells = [csv_line([image]) for image in images]
    ids = [" ".join(image.splitlines()) for image in images]
    with (
        atomic(folder / "voc_results") as results,
        atomic(folder / "scores.csv") as partial,
        partial.open("w", encoding="utf-8", newline="") as table,
    ):
        table.write("model,class,image,score\n")
        for model, fitted in outcome.models.items():
            for name, scores in zip(outcome.test.classes, fitted.prediction.scores.T, strict=True):
                numbers = list(map(repr, scores.tolist()))
                table.write(_lines(csv_line([model, name]) + ",", cells, ",", numbers))
                path = results / safe_name(model) / f"comp1_cls_test_{safe_name(name)}.txt"
                write_text(path, _lines("", ids, " ", numbers))


def _lines(start: str, images: list[str], separator: str, numbers: list[str]) -> str:
    pairs = zip(images, numbers, strict=True)
    return "".join([f"{start}{image}{separator}{number}\n" for image, number in pairs])
