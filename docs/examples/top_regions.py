"""A model of one's own: regions inherit their image's label, and the best few vote."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression


class TopRegions(ClassifierMixin, BaseEstimator):
    def __init__(self, C=1.0, top=3):
        self.C = C
        self.top = top

    def fit(self, bags, y):
        self.regions_ = LogisticRegression(C=self.C, class_weight="balanced")
        self.regions_.fit(bags.instances(), np.repeat(y, bags.sizes))
        return self

    def instance_scores(self, bags):
        return bags.split(self.regions_.decision_function(bags.instances()))

    def decision_function(self, bags):
        return np.array([np.sort(own)[-self.top :].mean() for own in self.instance_scores(bags)])
