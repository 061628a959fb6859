# DVC does not see imports, so each stage lists the code that decides its result.
# In a project, `code` is a folder of links to the installed packages; `scnet init .` renews them.
vars:
  - code: .

stages:
  prepare:
    cmd: scnet stage prepare
    params: [data]
    deps:
      - ${data.source}
      - ${code}/scnet/data
      - ${code}/pipeline/cluster/ray_data.py
      - ${code}/pipeline/config/sources.py
      - ${code}/pipeline/stages/prepare.py
    outs: [outputs/dataset]

  prepare_pretrain:
    cmd: scnet stage prepare_pretrain
    params: [pretrain.source]
    deps:
      - ${pretrain.source}
      - ${code}/scnet/data
      - ${code}/pipeline/cluster/ray_data.py
      - ${code}/pipeline/config/sources.py
      - ${code}/pipeline/stages/prepare_pretrain.py
    outs: [outputs/pretrain-dataset]

  pretrain:
    cmd: scnet stage pretrain
    params: [model, pretrain, train.recipe]
    deps:
      - outputs/pretrain-dataset
      - conf/recipe/${train.recipe}.yaml
      - ${code}/scnet/data
      - ${code}/scnet/model
      - ${code}/scnet/training
      - ${code}/scnet/inference/letterbox.py
      - ${code}/pipeline/training/job.py
      - ${code}/pipeline/stages/pretrain.py
    outs: [outputs/backbone]

  train:
    cmd: scnet stage train
    params: [model, train]
    deps:
      - outputs/dataset
      - outputs/backbone
      - conf/recipe/${train.recipe}.yaml
      - ${code}/scnet/data
      - ${code}/scnet/model
      - ${code}/scnet/training
      - ${code}/scnet/inference/detector.py
      - ${code}/scnet/inference/letterbox.py
      - ${code}/scnet/inference/nms.py
      - ${code}/scnet/evaluation/coco.py
      - ${code}/scnet/evaluation/evaluate.py
      - ${code}/pipeline/training/job.py
      - ${code}/pipeline/stages/train.py
    outs: [outputs/trained]

  search:
    cmd: scnet stage search
    params: [name, latency_budget_ms, model, train, search, release, timing]
    deps:
      - outputs/dataset
      - outputs/trained
      - conf/recipe
      - conf/search/${search.preset}.yaml
      - ${code}/scnet/data
      - ${code}/scnet/model
      - ${code}/scnet/training
      - ${code}/scnet/inference
      - ${code}/pipeline/frontier.py
      - ${code}/pipeline/training/job.py
      - ${code}/pipeline/project/plan.py
      - ${code}/pipeline/latency/timing.py
      - ${code}/pipeline/search
      - ${code}/pipeline/tables
      - ${code}/pipeline/stages/search.py
    outs: [outputs/search]

  finalists:
    cmd: scnet stage finalists
    params: [latency_budget_ms, model, train, finalists]
    deps:
      - outputs/dataset
      - outputs/trained
      - outputs/search
      - ${code}/pipeline/training/job.py
      - ${code}/pipeline/project/plan.py
      - ${code}/pipeline/training/ray_train.py
      - ${code}/pipeline/search/selection.py
      - ${code}/pipeline/stages/finalists.py
    outs: [outputs/finalists]

  release:
    cmd: scnet stage release
    params: [name, latency_budget_ms, release, timing]
    deps:
      - outputs/dataset
      - outputs/finalists
      - ${code}/scnet/model
      - ${code}/scnet/inference
      - ${code}/scnet/evaluation
      - ${code}/pipeline/frontier.py
      - ${code}/pipeline/release/candidates.py
      - ${code}/pipeline/release/publish.py
      - ${code}/pipeline/release/registry.py
      - ${code}/pipeline/release/record.py
      - ${code}/pipeline/release/serving.py
      - ${code}/pipeline/latency/timing.py
      - ${code}/pipeline/release/versions.py
      - ${code}/pipeline/stages/release.py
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
      - ${code}/scnet/evaluation
      - ${code}/pipeline/frontier.py
      - ${code}/pipeline/release/record.py
      - ${code}/pipeline/report
      - ${code}/pipeline/stages/report.py
    outs:
      - reports/index.html: {cache: false}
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
