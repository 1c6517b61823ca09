"""The learning methods, in NumPy and Numba. Nothing here imports scikit-learn.

A method is a dataclass of its options that follows `base.Learner`. The workflow builds it from the
settings, and `regionsvm.estimators` builds it from an estimator's parameters.
"""

MODELS = {
    "linear_svm": "regionsvm.models.linear_svm:WholeImageLearner",
    "instance_svm": "regionsvm.models.linear_svm:InstanceLearner",
    "witness_svm": "regionsvm.models.linear_svm:WitnessLearner",
    "top_k": "regionsvm.models.top_k:TopKLearner",
    "matched_filter": "regionsvm.models.matched_filter:MatchedFilterLearner",
    "discriminant": "regionsvm.models.discriminant:DiscriminantLearner",
    "latent_svm": "regionsvm.models.latent_svm:LatentLearner",
    "pyramid_svm": "regionsvm.models.window_svm:PyramidLearner",
    "window_svm": "regionsvm.models.window_svm:WindowLearner",
    "citation_knn": "regionsvm.models.citation_knn:CitationKnnLearner",
    "knn": "regionsvm.models.citation_knn:KnnLearner",
    "diverse_density": "regionsvm.models.diverse_density:DiverseDensityLearner",
    "naive_bayes": "regionsvm.models.naive_bayes:NaiveBayesLearner",
}
OWN_MODEL = "regionsvm.models.own_estimator:EstimatorLearner"
