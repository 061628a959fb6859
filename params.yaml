# Every setting of the pipeline. After a change, `dvc repro` reruns the stages that it affects.

name: scnet  # of the MLflow experiment and the registered model
minutes: null  # for the whole pipeline: it sets each size, length and count below that is null
latency_budget_ms: null  # a slower candidate is never trained, and never becomes the champion

data:
  source: conf/data/demo.yaml  # a dataset's folder or archive, or a file of conf/data/
  layout: null  # needed only if two layouts fit
  ray: true  # packs on Ray Data; false packs in threads, and null uses Ray for a large set only

# A named model; null is that of `train.from`, or else the best for the budgets.
# Other keys change it, such as `width: 0.5`.
model:
  name: sc-nano

# In pretrain, train, search.trial and finalists, other keys change the recipe, such as `lr: 1e-3`.
# A duration is `minutes`, or `epochs` with `minutes: null`.
pretrain:
  source: conf/data/demo-classes.yaml  # class folders; conf/data/none.yaml switches it off
  size: 64
  minutes: 0.1
  validations: 1

train:
  recipe: fast  # a file of conf/recipe/
  from: scratch  # scratch, pretrained, or a model such as models:/scnet@champion
  size: 128
  minutes: 0.5

search:
  preset: default  # a file of conf/search/; table1, table2 and table3 are the paper's
  trials: 12  # the search ends with whichever of these two runs out first
  minutes: null
  seeds: 1  # runs of each row of a table
  trial:
    minutes: 0.1

finalists:
  count: 4
  minutes: 0.3

# With `minutes`, sc-dino is trained too. Other keys change its recipe.
accurate:
  encoder: null  # downloaded once; null leaves sc-dino out

release:
  format: openvino  # openvino, onnx or torch; the search times its candidates in it too
  int8: null  # null adds INT8 points where they cost under 0.5 AP; true: only INT8; false: none

timing:  # where latency is measured
  threads: null  # null: all of the machine's
  node: null  # a Ray resource, such as GPU, of the node to use; null: where `dvc repro` runs

cluster:
  storage: null  # s3://BUCKET/PREFIX or a mounted path; null: every node sees this folder
  workers: null  # null: one per GPU, or else one per machine
  trial_workers: 1  # of each trial of the search
  restarts: 3  # of a run or a trial that loses a worker
  wait_minutes: 15  # for nodes that have not joined yet
