"""The learning algorithms, in NumPy and Numba. Nothing here imports scikit-learn."""
