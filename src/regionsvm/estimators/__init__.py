"""scikit-learn estimators: thin wrappers over `regionsvm.models`."""
