"""The models as the pipeline sees them: search a grid, refit, score."""
