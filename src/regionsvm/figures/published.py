"""The papers' names for the models, and the published figures that stand beside ours."""

from collections.abc import Iterable

from regionsvm.evaluation.uncertainty import Estimate, Estimates

BASELINES = BASELINE, PYRAMID = "bow_svm", "pyramid_svm"
HEADLINE = "rblsvm"
_TITLES = {
    "bow_svm": "BoW-SVM",
    "pyramid_svm": "pyramid SVM",
    "mi_svm": "miSVM",
    "rblsvm": "RBLSVM",
    "rblsvm_v": "RBLSVM (v)",
    "citation_knn": "Citation-kNN",
    "diverse_density": "Diverse Density",
    "naive_bayes": "naive Bayes",
    "knn": "kNN",
    "knn_with_citers": "kNN with citers",
    "witness_svm": "MI-SVM",
    "matched_filter": "matched filter",
    "top_k": "top-k",
    "cam": "CAM",
}

# Table 1 of Yakhnenko, Verbeek and Schmid (2011): AP on the VOC 2007 test set, as printed.
# fmt: off
CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)
APS = {
    "bow_svm":  (68.3, 39.1, 33.2, 59.0, 14.2, 34.2, 64.0, 37.7, 36.7, 28.7,
                 24.9, 32.4, 59.8, 39.9, 73.3, 11.6, 30.7, 25.6, 58.4, 32.6),
    "mi_svm":   (25.4, 24.2, 13.5, 35.8,  8.2, 15.4, 47.7, 26.6, 21.2, 12.3,
                 10.1, 20.9, 42.4, 18.5, 65.9,  7.6,  9.3, 12.8, 29.2, 16.5),
    "rblsvm":   (66.9, 43.3, 32.4, 59.5, 16.0, 39.2, 68.9, 38.0, 38.5, 27.7,
                 27.6, 31.7, 66.7, 45.8, 77.0, 12.5, 28.8, 28.5, 61.1, 35.0),
    "rblsvm_v": (67.7, 41.4, 34.8, 59.4, 16.3, 39.3, 68.7, 37.3, 39.5, 29.5,
                 28.7, 31.1, 64.7, 43.8, 76.8, 13.3, 25.6, 29.7, 61.8, 34.5),
}
# fmt: on
MAPS = {"bow_svm": 40.2, "mi_svm": 23.2, "rblsvm": 42.3, "rblsvm_v": 42.2}

# Masks and boxes from image labels: the method, the data that it was scored on, mIoU and CorLoc.
SEGMENTATIONS = (
    ("OICR", "VOC 2007 trainval", None, 60.6),
    ("ToCo", "VOC 2012 val", 71.1, None),
    ("DuPL", "VOC 2012 val", 73.3, None),
    ("ExCEL, which uses CLIP's text", "VOC 2012 val", 78.4, None),
    ("DINOv2-small, trained on true masks", "VOC 2012 val", 81.1, None),
)


def title(model: str) -> str:
    """A model's name in tables and figures. CSV files use its name in the settings."""
    return _TITLES.get(model, model)


def comparable(models: Iterable[str], origin: str) -> list[str]:
    """Those of `models` whose published figures come from the same data."""
    return [model for model in models if origin == "voc2007" and model in MAPS]


def estimates(models: Iterable[str], origin: str) -> Estimates:
    """The published mAP of each `comparable` model, and its gain over the baseline."""
    found = {}
    for model in comparable(models, origin):
        found[model, ""] = Estimate(model, "", MAPS[model])
        if model != BASELINE:
            gain = round(MAPS[model] - MAPS[BASELINE], 1)
            won = sum(ours > theirs for ours, theirs in zip(APS[model], APS[BASELINE], strict=True))
            found[model, BASELINE] = Estimate(
                model, BASELINE, gain, classes_won=won, classes=len(CLASSES)
            )
    return found


def caveat(origin: str) -> str:
    """What every table and picture must say about the data, if anything."""
    return "Synthetic demo data: these results say nothing about real images." * (origin == "demo")
