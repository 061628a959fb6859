# The network, the input size, the paper's tricks and the optimiser.
# A key is any setting of `scnet train --set`. Its choices are a list, or `times` the value of the
# trained model, whose own value is always a choice too.
space:
  size: {times: [0.25, 0.35, 0.5, 0.75, 1.25]}
  model.width: {times: [0.5, 0.75, 1.5]}
  model.blocks.1: [[], [2, 1, 2], [3, 1, 1, 2]]
  model.blocks.2: [[], [2, 1, 1], [2, 1, 2], [3, 1, 1, 2], [3, 2, 2, 4]]
  model.blocks.3: [[], [2, 1, 1], [2, 1, 2], [3, 1, 1, 2], [3, 2, 2, 4], [4, 2, 2, 4, 6]]
  model.blocks.4: [[], [2, 1, 2], [3, 1, 1, 2], [3, 2, 2, 4], [4, 2, 2, 4, 6]]
  model.widths.1: {times: [0.5, 1.5]}
  model.widths.2: {times: [0.75, 1.5]}
  model.widths.3: {times: [0.5, 0.75, 1.25]}
  model.widths.4: {times: [0.25, 0.5, 1.25]}
  model.neck_widths.0: {times: [0.67, 1.33]}
  model.neck_widths.2: {times: [0.5]}
  model.neck_block: [[], [2, 1, 1], [2, 1, 2], [3, 1, 1, 2]]
  model.fusion: [false, true]
  model.spp: [false, true]
  model.guided_anchoring: [false, true]
  model.activation: [relu, mish]
  model.norm: [batch, cmbn]
  mini_batches: [1, 2]  # a change to CmBN brings 2, since with 1 it is BatchNorm
  admix: [0, 0.5, 1]
  multi_scale: [false, true]
  dropblock: [0, 0.1]
  flip: [false, true]
  schedule: [linear, cosine]
  lr: {times: [0.5, 2]}
  weight_decay: [0, 0.05]

# Tried first, in order. Small inputs lead, since a short trial teaches them most.
guesses:
  - {size: {times: 0.5}}
  - {size: {times: 0.35}}
  - {size: {times: 0.5}, model.blocks.4: [], model.widths.4: {times: 0.25},
     model.neck_widths.2: {times: 0.5}}
  - {size: {times: 0.25}}
  - {size: {times: 0.5}, model.width: {times: 0.5}}
  - {size: {times: 0.75}}

changes: 2  # how many settings Optuna mutates in a trial, on average
