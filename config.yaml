# The defaults. Override any of them with --config NAME=VALUE or with --configfile FILE.

data: voc2007 # downloaded once; or demo; or a path (docs/data.md)
run: [paper, tuned] # which experiments
results: results
rules: [] # files with Snakemake rules of your own (docs/extending.md)

# Fan-out. Neither changes a result. On a cluster, larger jobs often finish sooner.
images_per_job: 250
classes_per_job: null # by default, a model has at most ten jobs, and fewer on small data

skip_unreadable: false # go on without images that cannot be read, and list them

labels: {} # how to read labels that could mean several things (docs/data.md)

splitting: # for data that comes without splits
  seed: 0
  val_share: 0.2
  test_share: 0.2
  keep_duplicates_together: true

decision: # how scores become the classes that are present
  one_label: null # whether an image has at most one class; by default the training labels tell
  recall: null # a share such as 0.95, to set the thresholds for that recall on held-out images
  precision: null # or for that precision

# Whether `train` describes large images in tiles: auto, off, or their longer side in pixels.
tiling: auto

# An experiment changes a few settings of `paper`, or of the one that it `extends`. A model's `grid`
# is searched on held-out images. docs/settings.md lists every option.
experiments:
  # Yakhnenko, Verbeek and Schmid. docs/model.md gives the reason for each choice.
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
      # Images have about unit norm. If the chosen C is at an end of its grid, extend the grid.
      bow_svm:
        kind: linear_svm
        centred: true
        intercept_scaling: 0.4
        tol: 0.001 # it is quick, and a rough solution would flatter the other models
        grid: {C: [0.05, 0.12, 0.3, 1, 3]}
      mi_svm:
        kind: instance_svm
        intercept_scaling: 0.2
        rounds: 2
        grid: {C: [0.3, 1, 3]}
      rblsvm:
        kind: latent_svm
        centred: true
        intercept_scaling: 0.4
        starts: [baseline]
        grid: {C: [0.08, 0.25, 0.8]}
      rblsvm_v:
        like: rblsvm
        grid: {pairwise: [0, -0.01, -0.03]}
    extend_grids: false # go on past the end of a grid while held-out mAP rises
    combine: [] # models whose best average on held-out images becomes the model `combined`
    segmenter: null # pixel masks, for descriptors that give a lattice of tokens (docs/masks.md)
    export: rblsvm # the model in model.npz and mistakes.html
    resamples: 1000 # for the bootstrap intervals
    figure1: {classes: [], images: []} # left empty, a rule picks them

  # The best that we reach with the paper's grid, SIFT and 1,000 words.
  tuned:
    descriptor: {kind: dense_sift, patches: 20000}
    coder: {kind: words, dimensions: 56}
    normalisation: {kind: shared_root}
    storage: dense
    models:
      bow_svm:
        grid: {C: [0.3, 0.7, 1.4, 3, 8]}
      mi_svm:
        grid: {C: [3, 10, 30]}
      rblsvm: # the pyramid, and a hidden window of figure
        kind: window_svm
        root: true
        tol: 0.001
        grid: {C: [0.12, 0.35, 1]}
      rblsvm_v: null
      pyramid_svm: # the fair baseline, which knows the layout too
        kind: pyramid_svm
        root: true
        tol: 0.001
        grid: {C: [0.1, 0.2, 0.4, 0.8, 1.6]}

  # The paper's own model on those features: every region chooses its state freely.
  free_states:
    extends: tuned
    models:
      mi_svm: null
      rblsvm:
        kind: latent_svm
        centred: true
        intercept_scaling: 0.4
        deviations: true
        ground: shared
        contrast: 1.4
        starts: [centre, first, above_mean] # scores are averaged; masks are the first's
        grid: {C: [1, 2.5, 8]}

  # The paper's future work.
  three_states:
    extends: free_states
    models: {rblsvm: {n_states: 3, starts: [centre], grid: {C: [0.4, 1, 2.5]}}}
    extend_grids: true
  four_states:
    extends: three_states
    models: {rblsvm: {n_states: 4}}
  chi2:
    extends: tuned
    normalisation: {kind: chi2_map, steps: 2}
    models: {mi_svm: null}
  rbf:
    extends: free_states
    normalisation: {kind: rbf_map, components: 4000, gamma: 1}
    models: {rblsvm: {starts: [centre]}, pyramid_svm: null}
    extend_grids: true
  fisher:
    extends: tuned
    regions: {kind: grid, rows: 3, columns: 3} # a region of VOC 2007 takes 0.65 GB
    descriptor: {kind: dense_sift, scales: 5}
    coder: {kind: fisher, components: 256, dimensions: 62}
    vocabulary: {images: 600, descriptors: 200000}
    normalisation: {kind: shared_root, block: 128} # a component: 2 × (dimensions + x and y)
    models:
      mi_svm: null
      # A larger C trains far longer. At 12,000 patches, 9 and 27 gave the pyramid 0.1 more on val.
      pyramid_svm: {tol: 0.01, C: 3}
      rblsvm: {window: 0.6667, tol: 0.01, C: 3} # 2×2 regions

  # What `train` uses. The weights are a name on Hugging Face, or a folder.
  dinov2:
    extends: free_states
    regions: {kind: grid, rows: 10, columns: 10}
    descriptor: {kind: dinov2, weights: facebook/dinov2-small, tokens: 400, precision: auto}
    coder: {kind: mean}
    normalisation: {kind: linear}
    models:
      bow_svm: {tol: 0.01, grid: {C: [0.1, 0.2, 0.3, 1, 3]}}
      pyramid_svm: null
      rblsvm:
        contrast: 5
        figure_cost: 1 # raise it for tighter masks
        starts: [above_mean]
        grid: {C: [0.3, 1]}
      top_k: # a region is a hundredth of its image, which these values of C make up for
        kind: top_k
        intercept_scaling: 0.01
        grid: {C: [2000, 10000], top: [2, 5]}
      discriminant:
        kind: discriminant
        grid: {features: [context, whole], shrinkage: [0.1, 1, 10]}
      matched_filter: {kind: matched_filter, top: 1}
    extend_grids: true
    combine: [rblsvm, top_k, matched_filter, bow_svm, discriminant]
    segmenter: {kind: tokens}
    export: combined

  # For small things in large photographs. `train` tries it where `dinov2` leaves room to gain.
  dinov2_tiles:
    extends: dinov2
    max_side: 1200 # the time grows with the square of this
    regions: {kind: cells, size: 14} # one for each token
    descriptor: {kind: dinov2, tile: 280}
    coder: {kind: nearest}
    models:
      rblsvm: null
      top_k: null
      discriminant: null
      matched_filter: {top: 2}
    segmenter: null # masks are the regions

  # Khan's bags of subimages.
  subimages:
    regions: {kind: objectness, count: 10}
    descriptor: {kind: surf, max_points: 1000} # or {kind: kaze}, which no patent covers
    coder: {kind: words, size: 2000}
    vocabulary: {images: 157, descriptors: 160000}
    normalisation: {kind: frequencies}
    models:
      bow_svm: null
      mi_svm: null
      rblsvm: null
      rblsvm_v: null
      citation_knn:
        kind: citation_knn
        skip_empty: true # windows without interest points take no part
        grid:
          metric: [euclidean, chi2]
          references: &voters [1, 2, 5, 10, 20, 40, 80, 160, 320]
          citers: *voters
      naive_bayes: {kind: naive_bayes}
      knn:
        kind: knn
        grid: {metric: [euclidean, chi2], neighbours: *voters}
      knn_with_citers: # a control that tells what the citers gain from what the windows gain
        like: knn
        grid: {citers: *voters}
    export: citation_knn

  # For data that holds bags of features and no images, where it is the default (docs/data.md).
  bags:
    reads: bags
    standardise: true # with false, the features stay as they are and take twice the disk
    models:
      bow_svm: {C: scale, intercept_scaling: 1, tol: 0.01} # on the mean of a bag's instances
      mi_svm: null
      rblsvm: null
      rblsvm_v: null
      witness_svm: {kind: witness_svm}
      top_k: {kind: top_k, grid: {top: [1, 4, 16]}}
    combine: [witness_svm, top_k]
    export: combined

# `snakemake sampling`: the second paper's small balanced samples. With no classes, its own three.
sampling: {experiment: subimages, classes: [], repeats: 10, metric: euclidean, seed: 0}

# `snakemake classic`: cross-validate every learner on these CSV or ARFF files of bags.
bag_files: []
classic:
  repeats: 3
  seed: 0
  models: # Inner folds choose a point of `grid`, and one of `scalings`: standard, range, rbf, none.
    citation_knn:
      kind: citation_knn
      scalings: [standard, range]
      grid:
        - {references: [1], citers: [3]}
        - {references: [2], citers: [4]}
        - {references: [3], citers: [5]}
        - {references: [4], citers: [6]}
        - {references: [5], citers: [7]}
        - {references: [6], citers: [8]}
        - {references: [7], citers: [9]}
        - {references: [8], citers: [10]}
    diverse_density: {kind: diverse_density}
    em_dd: {kind: diverse_density, method: em}
    mi_svm: {kind: instance_svm, scalings: [standard, rbf], grid: {C: [0.3, 3, 30]}}
    witness_svm: {kind: witness_svm, scalings: [standard, rbf], grid: {C: [0.3, 3, 30]}}
    rblsvm: {kind: latent_svm, scalings: [standard, rbf], grid: {C: [0.03, 0.3, 3]}}
    bow_svm: {kind: linear_svm, scalings: [standard, rbf], grid: {C: [0.3, 3, 30]}}
    knn: {kind: knn, grid: {neighbours: [1, 3, 5, 7, 9, 11, 13]}}
    naive_bayes: {kind: naive_bayes, scalings: [range]}

# `snakemake ablations`: groups of experiments. The first is drawn as a ladder.
ablations:
  From the paper to tuned:
    to_the_letter:
      label: Eq. 7 to the letter
      extends: with_bias
      models:
        bow_svm: &no_bias {centred: false, intercept_scaling: 0}
        rblsvm: {<<: *no_bias, pairwise_scale: 1}
    with_bias:
      label: + a bias
      extends: as_paper
      models:
        bow_svm: {loss: hinge, grid: {C: [0.3, 1, 3, 10]}}
        rblsvm: {loss: hinge, grid: {C: [0.25, 0.8, 2.5]}}
    as_paper:
      label: + squared hinge (paper)
      models: {mi_svm: null, rblsvm_v: null}
      extend_grids: true
    root_sift:
      label: + dense RootSIFT
      extends: as_paper
      descriptor: {kind: dense_sift, patches: 1000}
      coder: {kind: words, dimensions: 56}
    many_patches:
      label: + 20,000 patches
      extends: root_sift
      descriptor: {kind: dense_sift, patches: 20000}
      storage: dense
      models: {bow_svm: {grid: {C: [0.3, 0.7, 1.4, 3, 8]}}, rblsvm: {grid: {C: [0.1, 0.3, 1]}}}
    shared_root:
      label: + shared normalisation
      extends: many_patches
      normalisation: {kind: shared_root}
      models: {rblsvm: {grid: {C: [1, 2.5]}}}
    one_start:
      label: + deviations, the centre start
      extends: three_starts
      models: {rblsvm: {starts: [centre]}, pyramid_svm: null}
      extend_grids: true
    three_starts: {label: + three starts (free_states), extends: free_states}
    as_tuned:
      label: a pyramid and a window instead (tuned)
      extends: tuned
      models: {mi_svm: null}
  The hidden window:
    best_window:
      label: the best window alone
      extends: as_tuned
      models: {rblsvm: {temperature: 0.05}}
      extend_grids: true
    mean_window: {label: all windows alike, extends: best_window, models: {rblsvm: {temperature: 1000}}}
  # The other groups each change one thing of `one_start`.
  Patches:
    patches_1000:
      label: "1,000"
      extends: patches_4000
      descriptor: {kind: dense_sift, patches: 1000}
      storage: sparse
    patches_4000:
      label: "4,000"
      extends: one_start
      descriptor: {kind: dense_sift, patches: 4000}
      models: {bow_svm: {grid: {C: [0.12, 0.3, 0.7, 1.4]}}, rblsvm: {grid: {C: [0.3, 1]}}}
    patches_20000: {label: "20,000", extends: one_start}
  Normalisation:
    root_of_region: {label: root a region, extends: one_start, normalisation: {kind: region_root}}
    no_root:
      label: no root
      extends: one_start
      normalisation: {kind: linear}
  Start:
    start_above_mean: {label: above_mean, extends: one_start, models: {rblsvm: {starts: above_mean}}}
    start_strongest: {label: strongest, extends: one_start, models: {rblsvm: {starts: strongest}}}
    start_first: {label: first, extends: one_start, models: {rblsvm: {starts: first}}}
  Loss:
    hinge:
      extends: one_start
      models:
        bow_svm: {loss: hinge, grid: {C: [0.7, 1.4, 3, 8, 20]}}
        rblsvm: {loss: hinge, grid: {C: [1, 2.5, 8]}}
    weighted_hinge:
      label: hinge, positives × 3
      extends: hinge
      models: {bow_svm: {positive_weight: 3}, rblsvm: {positive_weight: 3}}
  Pairwise term:
    no_pairwise: {label: λ = 0, extends: one_start, models: {rblsvm: {pairwise: 0}}}
    weak_pairwise: {label: λ = −0.03, extends: one_start, models: {rblsvm: {pairwise: -0.03}}}
    strong_pairwise: {label: λ = −0.15, extends: one_start, models: {rblsvm: {pairwise: -0.15}}}
  Regions, with 4,000 patches:
    grid_4: {label: 4×4 grid, extends: patches_4000, regions: {kind: grid, rows: 4, columns: 4}}
    grid_5: {label: 5×5 grid, extends: patches_4000}
    cuts_16:
      label: 16 normalised cuts
      extends: patches_4000
      regions: {kind: normalised_cuts, segments: 16}
    superpixels_25:
      label: 25 superpixels
      extends: patches_4000
      regions: {kind: superpixels, count: 25}
