"""Does any reading of Yakhnenko, Verbeek and Schmid's text give their Table 1?

    python benchmarks/readings.py [DATA] [--results FOLDER] [--output FOLDER] [--cores N]

DATA is VOC 2007, which is downloaded by default. Each reading changes `paper` where the text is
silent, trains on train and is scored on val. No test image is encoded or scored.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from regionsvm.bags import Bags, offsets_of
from regionsvm.cli.snakemake import run_workflow
from regionsvm.evaluation.precision import class_aps
from regionsvm.features.normalisation import Frequencies, Pair, RegionRoot, SharedRoot, norms
from regionsvm.figures.published import APS, CLASSES
from regionsvm.figures.text import markdown_table, rounded, write_markdown
from regionsvm.files import write_csv
from regionsvm.models.base import Learner
from regionsvm.models.latent_model import Regions
from regionsvm.models.latent_svm import LatentLearner
from regionsvm.models.latent_training import LatentTrainer, shared_part
from regionsvm.models.linear_svm import RowSVM, WholeImageLearner
from regionsvm.models.rows import weighted_sums
from regionsvm.records import Records, features_of, pack_features
from regionsvm.stages.run import Run

PAPER = {"centred": True, "intercept_scaling": 0.4}
FIRST_C, C_STEP = 0.25, 2.5
BASELINE_C = 0.1  # This is the best for the BoW-SVM that gives the start.


def root_of_frequencies(regions: np.ndarray, whole: np.ndarray) -> Pair:
    """Every region has the image's unit norm, and then a factor that all images share."""
    regions, whole = map(np.sqrt, Frequencies().apply(regions, whole))
    return regions / np.sqrt(len(regions)), whole


def with_constant(regions: np.ndarray, whole: np.ndarray) -> Pair:
    """The weights of a constant feature are a bias for each state."""
    regions, whole = RegionRoot().apply(regions, whole)
    return np.column_stack([regions, np.full(len(regions), 1 / len(regions))]), np.append(whole, 1)


def unit_sum(regions: np.ndarray, whole: np.ndarray) -> Pair:
    """The regions' roots are scaled so that their sum has unit norm."""
    regions, whole = RegionRoot().apply(regions, whole)
    return regions / norms(regions.sum(axis=0)), whole


def unit_sum_as_baseline(regions: np.ndarray, whole: np.ndarray) -> Pair:
    regions, _ = unit_sum(regions, whole)
    return regions, regions.sum(axis=0)


def net_inflow(bags: Bags) -> np.ndarray:
    """For each region, the weight of the edges that end in it less that of those that start there.

    Let ψ₁₂ and ψ₂₁ be Eq. 5's sums over edges that point right or down. Then
    λ₁₂ψ₁₂ + λ₂₁ψ₂₁ = λ (ψ₁₂ + ψ₂₁) + δ (ψ₁₂ − ψ₂₁), where λ is the mean of the two weights and δ
    is half their difference. But ψ₁₂ − ψ₂₁ is the net inflow of the regions in state 2, so the
    second weight is one more feature of a region. On a grid it marks the borders.
    """
    edges, weights, offsets = bags.graph()
    first = np.repeat(offsets_of(bags.sizes)[:-1], np.diff(offsets))
    starts, ends = np.sort(edges).T + first
    count = bags.sizes.sum()
    return np.bincount(ends, weights, count) - np.bincount(starts, weights, count)


def with_directed_edges(bags: Bags) -> Bags:
    """The new feature is scaled so that δ is regularised as λ is."""
    scale = len(bags) / bags.edge_weights.sum() / np.sqrt(2)
    features = sparse.hstack([bags.features, scale * net_inflow(bags)[:, None]], "csr", np.float32)
    return replace(bags, features=features, stored_whole=np.pad(bags.whole, ((0, 0), (0, 1))))


@dataclass(frozen=True)
class OtherThreshold(LatentLearner):
    """A region starts as figure if the BoW-SVM scores it above zero with this share of the bias."""

    bias_share: float = 1 / 25

    def search(self, bags: Bags, labels: np.ndarray, held_out: Bags, grid: list) -> np.ndarray:
        points = [replace(self, **point) for point in grid]
        return np.array([np.column_stack([*p.scores(bags, labels, held_out)]) for p in points])

    def starts_of(self, bags: Bags, labels: np.ndarray) -> np.ndarray:
        """(n_classes, n_regions) states."""
        baseline = WholeImageLearner(**PAPER).fit(bags, labels, {"C": BASELINE_C})
        scores = bags.instances() @ baseline["weights"].T + self.bias_share * baseline["biases"]
        return (scores.T > 0).astype(np.int8)

    def scores(self, bags: Bags, labels: np.ndarray, held_out: Bags) -> Iterator[np.ndarray]:
        shared, scored = shared_part(bags, False, 2, self.centred), Regions(held_out)
        for signs, start in zip(labels.T, self.starts_of(bags, labels), strict=True):
            trainer = LatentTrainer(Regions(bags), signs, self.random_state)
            model = trainer.fit(start, shared, self, self.objective(tuple), self.rounds)
            yield model.score(scored, model.unary(scored))[0]


@dataclass(frozen=True)
class AsInLiblinear(OtherThreshold):
    """Section 3.2's loop around an ordinary SVM, which gives every constraint its own slack.

    The positives are relabelled after every solve. λ is 0, as the paper finds it negligible.
    """

    rounds: int = 6

    def scores(self, bags: Bags, labels: np.ndarray, held_out: Bags) -> Iterator[np.ndarray]:
        regions, scored = bags.instances(), held_out.instances()
        mean = regions.sum(axis=0) / len(bags) / 2

        def joint_features(states: np.ndarray) -> np.ndarray:
            sums = np.empty((len(bags), 2, bags.n_features), np.float32)
            weighted_sums(bags, np.eye(2)[states], sums, np.arange(len(bags)))
            return (sums - mean).reshape(len(bags), -1)

        for signs, start in zip(labels.T, self.starts_of(bags, labels), strict=True):
            owners = np.flatnonzero(signs)
            rows = joint_features(start)[owners]
            for _ in range(self.rounds):
                svm = RowSVM(rows, np.arange(len(rows)), self.random_state)
                model = svm.fit(signs[owners], self.objective(tuple))
                weights = model.weights.reshape(2, -1).T
                best = joint_features((regions @ weights).argmax(axis=1))
                allowed = np.full(len(bags), -1.0)
                np.maximum.at(allowed, owners, rows @ model.weights + model.bias)
                violated = best @ model.weights + model.bias > allowed + 0.01
                added = np.flatnonzero((signs > 0) | ((signs < 0) & violated))
                kept = (signs[owners] < 0) & (svm.alpha > 0)
                rows, owners = np.vstack([rows[kept], best[added]]), np.append(owners[kept], added)
            yield (scored @ weights).max(axis=1).reshape(len(held_out), -1).sum(axis=1)


@dataclass(frozen=True)
class Reading:
    """`options` go to both SVMs. With `each_class`, every class has its own best C."""

    name: str
    in_the_text: bool = True
    patches: int = 1000
    features: Callable[[np.ndarray, np.ndarray], Pair] = RegionRoot().apply
    directed: bool = False
    options: dict = field(default_factory=dict)
    model: LatentLearner = field(default=LatentLearner(starts=("baseline",)))
    each_class: bool = False


NO_BIAS = {"centred": False, "intercept_scaling": 0}
READINGS = [
    Reading("As in paper"),
    Reading("C for each class", each_class=True),
    Reading("Frequencies before the root", features=root_of_frequencies),
    Reading("Hinge", options={"loss": "hinge"}),
    Reading("No bias", options=NO_BIAS),
    Reading("No bias, hinge (Eq. 7)", options=NO_BIAS | {"loss": "hinge"}),
    Reading("No bias, frequencies", features=root_of_frequencies, options=NO_BIAS),
    Reading("LIBLINEAR's bias", options={"centred": False, "intercept_scaling": 1}),
    Reading("A bias for each state", features=with_constant),
    Reading("Start with all of the bias", model=OtherThreshold(bias_share=1)),
    Reading("Start with none of the bias", model=OtherThreshold(bias_share=0)),
    Reading("λ₁₂ apart from λ₂₁", directed=True),
    Reading("A slack for each constraint", model=AsInLiblinear()),
    Reading("Unit norm for the sum of the roots", False, features=unit_sum),
    Reading("That sum as the baseline too", False, features=unit_sum_as_baseline),
    Reading("The image's root, shared out", False, features=SharedRoot().apply),
    Reading("4,000 patches", False, 4000),
    Reading("4,000, no bias", False, 4000, options=NO_BIAS),
    Reading("4,000, unit norm for the sum", False, 4000, unit_sum),
    Reading("4,000, that sum as the baseline too", False, 4000, unit_sum_as_baseline),
]
LEGEND = """\
Trained on train and scored on val, in percent, at seed 0. Each reading changes `paper` as its name
says, and **Text** says whether the paper's text allows it. C is the best on val, in steps of 2.5,
so a C for each class flatters both models. RBLSVM stops at a duality gap of 5%, and differences
of a few tenths of a point mean nothing.

**Distance** is the mean, over the classes, of the absolute difference from the published AP. The
published figures are from trainval to test, which adds some 3 points to our baseline, so the gains
are the fairer comparison. **Correlation** is Pearson's, between our gains and the published gains
over the 20 classes. Chance alone gives up to ±0.44, 19 times in 20. The published gain here is the
mean of the classes' gains; the paper's rounded means differ by 2.1."""


def encoded(changes: dict, patches: int, cores: str) -> tuple[Records, np.ndarray, np.ndarray]:
    """Trainval's word counts from the workflow, its labels, and a mask of val."""
    descriptor = {"kind": "sift", "patches": patches}
    experiment = {"descriptor": descriptor, "normalisation": {"kind": "counts"}}
    changes = changes | {"run": ["counts"], "experiments": {"counts": experiment}}
    run = Run(changes, lambda: "work", str)
    with run.lock:
        table = run.inputs.parts["trainval"]
        store = "work/gather/trainval-" + run.digests("counts").of("gather", {"part": "trainval"})
    if tuple(table.classes) != CLASSES:
        raise SystemExit("The published figures are for the 20 classes of VOC 2007.")
    run_workflow(changes, [store, "--cores", cores], run.folder)
    return Records.read(run.folder / store), table.labels, table.folds >= 0


def bags_of(counts: Records, reading: Reading) -> Bags:
    records = []
    for record in map(counts.__getitem__, range(len(counts))):
        regions, whole = reading.features(features_of(record), record["whole"])
        records.append(record | pack_features(regions, "sparse") | {"whole": np.float32(whole)})
    bags = Records.of(records).bags()
    return with_directed_edges(bags) if reading.directed else bags


def aps_by_c(learner: Learner, bags: Bags, labels: np.ndarray, val: np.ndarray) -> dict:
    """Each class's AP at values of C that go on until mAP falls on both sides of the best."""
    aps: dict[int, np.ndarray] = {}
    steps = [-1, 0, 1]
    while steps:
        grid = [{"C": FIRST_C * C_STEP**step} for step in steps]
        scores = learner.search(bags[~val], labels[~val], bags[val], grid)
        aps |= {step: class_aps(labels[val], s) for step, s in zip(steps, scores, strict=True)}
        best = max(aps, key=lambda step: aps[step].mean())
        steps = [step for step in (best - 1, best + 1) if step not in aps]
    return {FIRST_C * C_STEP**step: found for step, found in aps.items()}


def scored(reading: Reading, counts: Records, labels: np.ndarray, val: np.ndarray) -> np.ndarray:
    """(2, 2, n_classes): the APs and the values of C, each of the baseline and of the model."""
    bags, results = bags_of(counts, reading), []
    for learner in WholeImageLearner(tol=0.001), replace(reading.model, tol=0.05):
        found = aps_by_c(replace(learner, **PAPER | reading.options), bags, labels, val)
        values, aps = np.array([*found]), np.array([*found.values()])
        best = aps.argmax(axis=0) if reading.each_class else aps.mean(axis=1).argmax().repeat(20)
        results.append((aps[best, range(20)], values[best]))
    return np.swapaxes(results, 0, 1)


def write_tables(results: list[tuple[Reading, np.ndarray]], folder: Path) -> None:
    published = np.array([APS["bow_svm"], APS["rblsvm"]])

    def cells(aps: np.ndarray) -> list[str]:
        gains, theirs = aps[1] - aps[0], published[1] - published[0]
        return [
            *map(rounded, aps.mean(axis=1)),
            rounded(gains.mean(), "+.1f"),
            str((gains > 0).sum()),
            *map(rounded, abs(aps - published).mean(axis=1)),
            rounded(np.corrcoef(gains, theirs)[0, 1], "+.2f"),
        ]

    header = ["Reading", "Text", "BoW-SVM", "RBLSVM", "Gain", "Classes won"]
    header += ["BoW-SVM's distance", "RBLSVM's distance", "Correlation"]
    rows = [["Published, on test", "", *cells(published)]]
    rows += [[r.name, "yes" if r.in_the_text else "no", *cells(aps)] for r, (aps, _) in results]
    table = markdown_table(header, rows, labels=2)
    write_markdown(folder / "readings.md", "# Readings of the paper", table, LEGEND)
    write_csv(
        folder / "readings.csv",
        ["reading", "model", "class", "C", "val_ap", "published_ap", "difference"],
        (
            [reading.name, model, name, round(C, 4), round(ap, 2), theirs, round(ap - theirs, 2)]
            for reading, result in results
            for model, aps, values in zip(("bow_svm", "rblsvm"), *result.tolist(), strict=True)
            for name, C, ap, theirs in zip(CLASSES, values, aps, APS[model], strict=True)
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", default="voc2007")
    parser.add_argument("--results", default="results", help="where the workflow keeps its files")
    parser.add_argument("--output", type=Path, default="results/reference/readings")
    parser.add_argument("--cores", default="all", help="for the encoding")
    options = parser.parse_args()
    changes = {"data": options.data, "results": options.results}
    data = {patches: encoded(changes, patches, options.cores) for patches in (1000, 4000)}
    results = []
    for reading in READINGS:
        results.append((reading, scored(reading, *data[reading.patches])))
        print(reading.name, results[-1][1][0].mean(axis=1).round(1), flush=True)
    write_tables(results, options.output)


if __name__ == "__main__":
    main()
