# ImageNet-1k, which you must obtain yourself: class folders, or the official tar files.
# DVC watches this file and not the million images behind it. After changing them, run
# `dvc repro --force prepare_pretrain`.
path: data/imagenet
