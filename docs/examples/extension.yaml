run: [mine]
rules: [my_rules.smk]
experiments:
  mine:
    extends: tuned
    descriptor: {kind: "colours:Colours", levels: 4}
    coder: {kind: mean}
    models:
      mi_svm: null
      rblsvm: null
      pyramid_svm: null
      top_regions:
        kind: "top_regions:TopRegions"
        grid: {C: [10, 1000], top: [1, 3]}
    export: bow_svm
