"""What the workflow's rules run, and the digests that name their outputs.

The rules in `workflow/rules/` hold the graph. Each calls one function of `encode`, `train`,
`masks`, `results` or `studies`, with its inputs, outputs and settings as keyword arguments. An
input that an experiment does not need arrives as an empty list.
"""
