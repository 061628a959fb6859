# What `scnet init --data` changes in params.yaml.
pretrain:
  source: conf/data/none.yaml
  size: 128
  minutes: 0.75
train:
  from: pretrained
  size: 256
  minutes: 1
search:
  trials: 28
  trial:
    minutes: 0.12
finalists:
  count: 6
  minutes: 1.5
