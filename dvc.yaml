# `code` is the folder that holds scnet's two packages. In a project it holds links to the installed
# ones, which `scnet init .` renews.
vars:
  - code: .

stages:
  # Lists the code that each of the other stages runs, so that an edit reruns only what it affects.
  hash_code:
    cmd: scnet stage hash_code
    params:
      - params.yaml:
    deps:
      - ${code}/scnet
      - ${code}/pipeline
    outs:
      - outputs/code
      # Never restored from the cache, so that this stage runs in each new copy of the project.
      - outputs/workspace.json: {cache: false, persist: true}

  prepare:
    cmd: scnet stage prepare
    params: [data]
    deps:
      - ${data.source}
      - outputs/code/prepare.json
    outs: [outputs/dataset]

  prepare_pretrain:
    cmd: scnet stage prepare_pretrain
    params: [pretrain.source]
    deps:
      - ${pretrain.source}
      - outputs/code/prepare_pretrain.json
    outs: [outputs/pretrain-dataset]

  pretrain:
    cmd: scnet stage pretrain
    params: [model, pretrain, train.recipe]
    deps:
      - outputs/pretrain-dataset
      - conf/recipe/${train.recipe}.yaml
      - outputs/code/pretrain.json
    outs: [outputs/backbone]

  train:
    cmd: scnet stage train
    params: [model, train]
    deps:
      - outputs/dataset
      - outputs/backbone
      - conf/recipe/${train.recipe}.yaml
      - outputs/code/train.json
    outs: [outputs/trained]

  search:
    cmd: scnet stage search
    params: [name, latency_budget_ms, model, train, search, release, timing]
    deps:
      - outputs/dataset
      - outputs/trained
      - conf/recipe
      - conf/search/${search.preset}.yaml
      - outputs/code/search.json
    outs: [outputs/search]

  finalists:
    cmd: scnet stage finalists
    params: [latency_budget_ms, model, train, finalists]
    deps:
      - outputs/dataset
      - outputs/trained
      - outputs/search
      - outputs/code/finalists.json
    outs: [outputs/finalists]

  release:
    cmd: scnet stage release
    params: [name, latency_budget_ms, release, timing]
    deps:
      - outputs/dataset
      - outputs/finalists
      - outputs/code/release.json
    outs:
      - outputs/released
      # Uncached, so DVC runs this stage again for earlier settings, and the aliases move back.
      - reports/frontier.json: {cache: false}

  report:
    cmd: scnet stage report
    params:
      - params.yaml:  # the whole file, so that a misspelt key never passes as "up to date"
    deps:
      - outputs/dataset
      - outputs/search
      - outputs/released
      - outputs/code/report.json
    outs:
      - reports/index.html  # it shows images of the dataset, so it stays out of git
      - reports/plots: {cache: false}
    metrics:
      - reports/metrics.json: {cache: false}

metrics: [outputs/trained/metrics.json]  # for experiments that end at `train`

plots:
  - reports/plots/frontier.json: {template: scatter, x: latency_ms, y: ap}
  - reports/plots/trials.json: {template: scatter, x: latency_ms, y: ap}
  - reports/plots/class_ap.json: {template: bar_horizontal, x: ap, y: class}
  - reports/plots/precision_recall.json: {x: recall, y: precision}
  - reports/plots/confusion.json: {template: confusion, x: actual, y: predicted}
