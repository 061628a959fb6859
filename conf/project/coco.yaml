# What `scnet init --preset coco` changes in params.yaml: the paper's full run, with no search.
data:
  source: conf/data/coco.yaml
model:
  name: sc-59
pretrain:
  source: conf/data/imagenet.yaml
  size: 608
  minutes: null
  validations: 10
  epochs: 50
train:
  recipe: paper
  size: 608
  minutes: null
  epochs: 300
  batch: 24
search:
  trials: 0
  trial:
    minutes: null
finalists:
  count: 0
  minutes: null
release:
  format: torch
