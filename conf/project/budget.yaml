# What a time budget changes in params.yaml. The `budget` stage chooses each value that is null.
minutes: 20
model:
  name: null
train:
  size: null
  minutes: null
search:
  trials: null
  trial:
    minutes: null
finalists:
  count: null
  minutes: null
