# Generated shapes, one an image, for pretraining.
generate: {kind: classification, train: 1000, val: 200, size: 64}
