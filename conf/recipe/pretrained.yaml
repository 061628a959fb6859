# How the weights that come with scnet were trained, on general photographs.
size: 288
window: 0.667
batch: 32
lr: 0.007
weight_decay: 0.04
warmup: 0.02
flip: true
scale: 0.5
stretch: 0.4
admix: 0.15
ramp_epochs: 0
settle: 0.1
validations: 1
teacher: vit_small_patch14_dinov2.lvd142m
