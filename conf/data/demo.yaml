# Generated shapes, so that the pipeline runs with no download.
generate: {kind: detection, train: 800, val: 150, size: 128}
