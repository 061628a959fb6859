title: "Table 1. The effect of each trick on the baseline network"
model: sc-59
recipe: baseline
form: cumulative
columns: [ap, fps]
rows:
  - name: Baseline
    paper: {ap: 32.1, fps: 46}
  - name: CmBN
    set: {model.norm: cmbn}
    paper: {ap: 33.3, fps: 46}
  - name: Mish
    set: {model.activation: mish}
    paper: {ap: 34.1, fps: 46}
  - name: Admix
    set: {admix: 0.5}
    paper: {ap: 35.2, fps: 46}
  - name: warmup+cosine
    set: {schedule: cosine, warmup: 0.016667}
    paper: {ap: 35.9, fps: 46}
  - name: multi-scale training
    set: {multi_scale: true}
    paper: {ap: 36.8, fps: 46}
  - name: GA
    set: {model.guided_anchoring: true}
    paper: {ap: 37.7, fps: 44}
  - name: DropBlock+SPP
    set: {dropblock: 0.1, model.spp: true}
    paper: {ap: 38.8, fps: 40}
