# The first column of Table 1: the paper recipe with none of its tricks.
model.norm: batch
model.activation: relu
model.guided_anchoring: false
model.spp: false
model.centre: cell

size: 608
epochs: 300
batch: 24
mini_batches: 2

optimiser: adam
lr: 1.0e-3
weight_decay: 0
schedule: step
warmup: 0
final_lr: 0.001  # to 1e-6

targets: paper
dropblock: 0

admix: 0
multi_scale: false
min_visible: 0  # only boxes under 8 px² are dropped
window: 1
ramp_epochs: 0
settle: 0

nms: gaussian
validations: 30
