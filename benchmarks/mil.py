"""The multiple-instance learners beside Weka 3.6, `sawmil` and torchmil, on the same folds.

Against the first two, each side fits and predicts five folds of features that are already scaled.
Start-up, imports, compilation and reading count for neither. A peer that is not installed leaves
its side empty.
"""

import importlib.util
import itertools
import logging
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import attention
import numpy as np
from harness import Comparison, Options, Timing, isolated, timed, timed_command

import regionsvm
from regionsvm.bags import Bags
from regionsvm.files import write_text

WEKA = Path("/usr/share/java/weka.jar")
FOLDS = 5
TARGET = 20
SAWMIL_C = 3.0
STEPS = (30, 60, 120, 250, 500, 1000, 2000)


class WekaRun(NamedTuple):
    timing: Timing | None
    starts: list[int]  # in each fold
    loss: float  # minus the log-likelihood of the training labels, averaged over the folds


def comparisons(options: Options) -> Iterator[Comparison]:
    problems = {path.stem: regionsvm.read_bags(path)[:2] for path in options.bag_files}
    for name, (bags, y) in (problems or {"synthetic": synthetic(options.small)}).items():
        yield from concept_comparisons(name, bags, y, options.scratch)
        yield from svm_comparisons(name, bags, y, options.scratch)
        yield attention.on_folds(name, bags, y, options.small)
    yield attention.on_slides(options)
    yield from isolated(growth, (20,) if options.small else (2_000, 20_000, 200_000))


def concept_comparisons(
    name: str, bags: Bags, y: np.ndarray, scratch: Path
) -> Iterator[Comparison]:
    problem = prepared(bags, y, partial(np.std, axis=0))
    theirs = weka(*problem, scratch, "CitationKNN -R 2 -C 4 -H 1").timing
    mine = isolated(ours, *problem, "CitationKNN", [{}] * FOLDS, True)
    yield Comparison(f"Citation-kNN, {name}", "Weka", mine, theirs, "accuracy", target=TARGET)

    for work, method, peer in (("Diverse Density", "noisy_or", "MIDD"), ("EM-DD", "em", "MIEMDD")):
        theirs, starts, their_loss = weka(*problem, scratch, f"{peer} -N 2")
        # Weka converges. We take the steps that reach its likelihood, and then converge as well.
        # EM-DD has no test of convergence, and would only use up its steps.
        for limits in [STEPS, STEPS[-1:]] if method == "noisy_or" and theirs else [STEPS]:
            for steps in limits:
                settings = [{"method": method, "starts": n, "max_iter": steps} for n in starts]
                if (loss := training_loss(*problem, settings)) <= their_loss:
                    break
            mine = isolated(ours, *problem, "DiverseDensity", settings)
            row = f"{work}, {name}, {np.mean(starts):.0f} starts, at most {steps} steps"
            row += f", training loss {loss:.3g} / {their_loss:.3g}"
            yield Comparison(row, f"Weka {peer}", mine, theirs, "accuracy", target=TARGET)


def training_loss(matrices: list[np.ndarray], y: np.ndarray, settings: list[dict]) -> float:
    bags, folds = Bags.from_list(matrices), np.arange(len(y)) % FOLDS
    models = (
        regionsvm.DiverseDensity(**own).fit(bags[folds != fold], y[folds != fold])
        for fold, own in enumerate(settings)
    )
    return -np.mean([model.log_likelihood_ for model in models])


def svm_comparisons(name: str, bags: Bags, y: np.ndarray, scratch: Path) -> Iterator[Comparison]:
    """Weka's MISVM is mi-SVM. `sawmil` has neither model, and sAwMIL is its nearest."""
    problem = prepared(bags, y, lambda rows: rows.std(axis=0) * rows.shape[1] ** 0.5)
    has_sawmil = all(map(importlib.util.find_spec, ("sawmil", "osqp")))
    peers = {
        "Weka MISVM": weka(*problem, scratch, "MISVM").timing,  # its own scaling and C suit it best
        "sawmil sAwMIL": isolated(sawmil, *problem) if has_sawmil else None,
    }
    for work, estimator in (("mi-SVM", "InstanceSVM"), ("MI-SVM", "WitnessSVM")):
        mine = isolated(ours, *problem, estimator, [{}] * FOLDS)
        for peer, theirs in peers.items():
            yield Comparison(f"{work}, {name}", peer, mine, theirs, "accuracy", target=TARGET)


def growth(counts: tuple[int, ...]) -> list[Comparison]:
    """Pure noise is the slowest case, because its labels never settle."""
    rows, random = [], np.random.default_rng(0)
    for estimator, count in itertools.product(("InstanceSVM", "WitnessSVM"), counts):
        bags = Bags.from_list(random.standard_normal((count, 20, 64), np.float32))
        fit = partial(getattr(regionsvm, estimator)().fit, bags, np.arange(count) % 2)
        timing = replace(timed(fit, repeats=2), quality=None)
        rows.append(Comparison(f"{estimator} on {count:,} bags of 20 × 64", "", timing))
    return rows


def synthetic(small: bool) -> tuple[Bags, np.ndarray]:
    """Ragged bags of noise. A positive one holds an instance near a point in four features."""
    count, features = (20, 5) if small else (200, 30)
    random = np.random.default_rng(0)
    bags = [random.normal(size=(size, features)) for size in random.integers(2, 12, count)]
    for bag in bags[1::2]:
        bag[0, :4] = random.normal(1.5, 0.3, 4)
    return Bags.from_list(bags), np.arange(count) % 2


def prepared(bags: Bags, y: np.ndarray, spread: Any) -> tuple[list[np.ndarray], np.ndarray]:
    """Scaled bags in an order that stratifies the folds. Constant columns would break Weka."""
    rows = bags.instances()
    rows = rows[:, np.ptp(rows, axis=0) > 0]
    scaled = bags.split((rows - rows.mean(axis=0)) / spread(rows - rows.mean(axis=0)))
    order = np.random.default_rng(0).permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    return [scaled[m] for m in order], (y[order] == y[order[-1]]).astype(int)


def accuracy(predict: Any, y: np.ndarray) -> float:
    """`predict(fold, train, test)` takes bag numbers, and gives the labels of `test`."""
    folds, right = np.arange(len(y)) % FOLDS, 0
    for fold in range(FOLDS):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        right += (predict(fold, train, test) == y[test]).sum()
    return 100 * right / len(y)


def ours(
    matrices: list[np.ndarray],
    y: np.ndarray,
    estimator: str,
    settings: list[dict],
    by_range: bool = False,
) -> Timing:
    """`by_range` rescales on each training fold, as Weka's Citation-kNN always does."""
    everything, build = Bags.from_list(matrices), getattr(regionsvm, estimator)

    def predict(fold: int, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        bags = everything
        if by_range:
            rows = bags[train].instances()
            spread = 1.05 * rows.max(axis=0) - 0.95 * rows.min(axis=0)
            bags = Bags.from_list(bags.split(bags.instances() / spread))
        return build(**settings[fold]).fit(bags[train], y[train]).predict(bags[test])

    predict(0, np.arange(len(y)), np.arange(1))  # loads the compiled code
    return timed(lambda: accuracy(predict, y), repeats=3)


def sawmil(matrices: list[np.ndarray], y: np.ndarray) -> Timing:
    from sawmil import Bag, Linear, sAwMIL, sMIL

    logging.disable(logging.WARNING)
    bags = [Bag(matrix, label) for matrix, label in zip(matrices, y, strict=True)]

    def predict(fold: int, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        share = 1 / np.mean([bags[m].n for m in train if y[m]])
        model = sAwMIL(C=SAWMIL_C, kernel=Linear(), solver="osqp", eta=min(2 * share, 1))
        return model.fit([bags[m] for m in train]).predict([bags[m] for m in test])

    # Its first stage ignores `solver`, and would ask for the commercial Gurobi.
    with mock.patch("sawmil.sawmil.sMIL", partial(sMIL, solver="osqp")):
        return timed(lambda: accuracy(predict, y))


def weka(matrices: list[np.ndarray], y: np.ndarray, scratch: Path, classifier: str) -> WekaRun:
    if not (WEKA.exists() and shutil.which("javac")):
        return WekaRun(None, [10] * FOLDS, np.inf)
    write_text(scratch / "bags.arff", arff(matrices, y))
    driver = Path(__file__).with_name("WekaFolds.java")
    command = ["java", "-XX:+UseSerialGC", "-cp", WEKA, driver, scratch / "bags.arff", FOLDS]
    process, output = timed_command(*command, *classifier.split())
    seconds, right, starts, losses = np.loadtxt(output.splitlines()[-FOLDS:]).T
    timing = Timing(seconds.sum(), process.megabytes, 100 * right.sum() / len(y))
    return WekaRun(timing, starts.astype(int).tolist(), losses.mean())


def arff(matrices: list[np.ndarray], y: np.ndarray) -> str:
    lines = ["@relation bags", f"@attribute name {{{','.join(map(str, range(len(y))))}}}"]
    lines += ["@attribute bag relational"]
    lines += [f"@attribute f{k} numeric" for k in range(matrices[0].shape[1])]
    lines += ["@end bag", "@attribute class {0,1}", "@data"]
    for number, (matrix, label) in enumerate(zip(matrices, y, strict=True)):
        rows = "\\n".join(",".join(map(str, row)) for row in matrix)
        lines.append(f'{number},"{rows}",{label}')
    return "\n".join(lines) + "\n"
