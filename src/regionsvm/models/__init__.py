"""The learning algorithms, in NumPy and Numba. Nothing here imports scikit-learn."""

MODELS = {
    "linear_svm": "regionsvm.learners.linear_svm:WholeImageLearner",
    "instance_svm": "regionsvm.learners.linear_svm:InstanceLearner",
    "witness_svm": "regionsvm.learners.linear_svm:WitnessLearner",
    "latent_svm": "regionsvm.learners.latent_svm:LatentLearner",
    "citation_knn": "regionsvm.learners.citation_knn:CitationKnnLearner",
    "diverse_density": "regionsvm.learners.diverse_density:DiverseDensityLearner",
    "naive_bayes": "regionsvm.learners.naive_bayes:NaiveBayesLearner",
    "knn": "regionsvm.learners.knn:KnnLearner",
}
OWN_MODEL = "regionsvm.learners.own_estimator:EstimatorLearner"
