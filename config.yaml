# The defaults. Override any of them with --config NAME=VALUE or with --configfile FILE.

data: voc2007 # downloaded once; or demo; or a path (docs/data.md)
run: [paper, tuned] # which experiments
results: results

# Fan-out. Neither changes a result. A job takes about half a second to start.
images_per_job: 250
classes_per_job: 1

skip_unreadable: false # go on without images that cannot be read, and list them

splitting: # for data that comes without splits
  seed: 0
  val_share: 0.2
  test_share: 0.2
  keep_duplicates_together: true

experiments:
  paper:
    seeds: [0] # with more, seeds.md gives the spread; all other results are the first seed's
    max_side: 500 # larger images are scaled down to this
    regions: {kind: grid, rows: 5, columns: 5}
    descriptor: {kind: sift, patches: 1000, smallest: 16, largest: 45, blur: 0.7}
    coder: {kind: words, size: 1000, iterations: 10}
    vocabulary: {images: 400, descriptors: 120000} # the sample that the coder is fitted on
    normalisation: {kind: region_root}
    storage: sparse # dense is quicker once a fifth of a region's features are non-zero
    models:
      bow_svm: {kind: linear_svm, centred: true, intercept_scaling: 0.4, grid: {C: [0.05, 0.12, 0.3, 1, 3]}}
      mi_svm: {kind: instance_svm, intercept_scaling: 0.2, rounds: 2, grid: {C: [1, 3]}}
      rblsvm: {kind: latent_svm, centred: true, intercept_scaling: 0.4, starts: [baseline], grid: {C: [0.03, 0.08, 0.25]}}
      rblsvm_v: {like: rblsvm, grid: {pairwise: [0, -0.01]}}
    export: rblsvm # the model in model.npz and mistakes.html
    resamples: 1000 # for the bootstrap intervals
    figure1: {classes: [], images: []} # left empty, a rule picks them
  tuned:
    descriptor: {kind: dense_sift, patches: 20000}
    coder: {dimensions: 56}
    normalisation: {kind: shared_root}
    storage: dense
    models:
      bow_svm: {grid: {C: [0.5, 1, 2, 4, 16]}}
      rblsvm: {contrast: 0.75, starts: [centre, first, above_mean], grid: {C: [1, 2, 6]}}
  dinov2:
    regions: {rows: 10, columns: 10}
    descriptor: {kind: dinov2, weights: facebook/dinov2-small, tokens: 400, precision: auto}
    coder: {kind: mean}
    normalisation: {kind: linear}
    storage: dense
    models:
      mi_svm: null
      rblsvm_v: null
  subimages:
    regions: {kind: objectness, count: 10}
    descriptor: {kind: surf, max_points: 1000} # or {kind: kaze}, which no patent covers
    coder: {size: 2000}
    vocabulary: {images: 157, descriptors: 160000}
    normalisation: {kind: frequencies}
    models:
      bow_svm: null
      mi_svm: null
      rblsvm: null
      rblsvm_v: null
      citation_knn:
        kind: citation_knn
        grid:
          metric: [euclidean, chi2]
          references: &one_to_ten [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
          citers: *one_to_ten
      naive_bayes: {kind: naive_bayes}
      knn:
        kind: knn
        grid:
          metric: [euclidean, chi2]
          neighbours: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]
    export: citation_knn

sampling: {experiment: subimages, classes: [], repeats: 10, metric: euclidean, seed: 0}
bag_files: []
classic: {repeats: 3, seed: 0}
ablations: {}
