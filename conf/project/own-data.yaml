# What `scnet init --data` changes in params.yaml.
pretrain:
  source: conf/data/none.yaml
  size: 128
  minutes: 0.75
train:
  size: 256
  minutes: 1.5
search:
  trials: 8
  trial:
    minutes: 0.15
finalists:
  minutes: 0.75
