# What `scnet init --data` changes in params.yaml, as well as budget.yaml.
data:
  ray: null
pretrain:
  source: conf/data/none.yaml
  size: 128
  minutes: 0.75
train:
  from: pretrained
accurate:
  encoder: vit_small_patch14_dinov2.lvd142m
