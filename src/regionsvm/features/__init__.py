"""Local descriptors, and the coders that pool them into regions."""

DESCRIPTORS = {
    "sift": "regionsvm.features.sift:Sift",
    "dense_sift": "regionsvm.features.dense_sift:DenseSift",
    "surf": "regionsvm.features.interest_points:Surf",
    "kaze": "regionsvm.features.interest_points:Kaze",
    "dinov2": "regionsvm.features.dinov2:Dinov2",
    "timm": "regionsvm.features.timm_vit:Timm",
}
CODERS = {
    "words": "regionsvm.features.words:Words",
    "fisher": "regionsvm.features.fisher:Fisher",
    "mean": "regionsvm.features.mean:Mean",
    "nearest": "regionsvm.features.mean:Nearest",
}
NORMALISATIONS = {
    "region_root": "regionsvm.features.normalisation:RegionRoot",
    "shared_root": "regionsvm.features.normalisation:SharedRoot",
    "linear": "regionsvm.features.normalisation:Linear",
    "frequencies": "regionsvm.features.normalisation:Frequencies",
    "counts": "regionsvm.features.normalisation:Counts",
    "chi2_map": "regionsvm.features.normalisation:Chi2Map",
    "rbf_map": "regionsvm.features.normalisation:RbfMap",
}
