"""The stages of an experiment: what each depends on, and the jobs that carry them out."""
