# COCO 2017, downloaded into `path` unless it is there. Add `mirror: URL` to use another server.
download: coco
path: data/coco
