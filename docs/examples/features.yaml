run: [mine]
rules: [intervals.smk]
experiments:
  mine:
    extends: bags
    models:
      top_regions:
        kind: "top_regions:TopRegions"
        grid: {C: [10, 1000]}
