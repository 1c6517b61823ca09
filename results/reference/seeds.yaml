# The seeds of the reference results: snakemake --configfile results/reference/seeds.yaml
run: [paper, tuned, free_states, chi2, fisher, dinov2]
experiments:
  paper: {seeds: [0, 1, 2]} # The other experiments inherit them.
