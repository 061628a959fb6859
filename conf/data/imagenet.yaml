# ImageNet-1k, which you must obtain yourself: class folders, or the official tar files.
path: data/imagenet
