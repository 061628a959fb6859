# Section 3.4 of the paper, with every trick of Table 1.
model.norm: cmbn
model.activation: mish
model.guided_anchoring: true
model.spp: true
model.centre: cell

size: 608
epochs: 300
batch: 24
mini_batches: 2  # with one, CmBN is BatchNorm

optimiser: adam
lr: 1.0e-3
weight_decay: 0
schedule: cosine
warmup: 0.016667  # 5 epochs of 300, from 1e-5
final_lr: 0.001  # to 1e-6

targets: paper
dropblock: 0.1

admix: 0.5  # the other samples show large objects whole, which no tile can
multi_scale: true
min_visible: 0  # only boxes under 8 px² are dropped
window: 1
ramp_epochs: 0
settle: 0

nms: gaussian
validations: 30
