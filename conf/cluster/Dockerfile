# The image of every node. From a checkout of scnet:
#   docker build --file conf/cluster/Dockerfile --tag REGISTRY/scnet:0.1.0 .
# PyTorch brings its own CUDA libraries, so a node needs only NVIDIA's container toolkit and
# its driver, 580 or later.
FROM python:3.14-slim

# git is for DVC, and wget for KubeRay's health checks. Ray's launcher sets up the workers from the
# head's container, with ssh and rsync.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY requirements.txt /source/
RUN pip install --no-cache-dir --requirement /source/requirements.txt
COPY pyproject.toml README.md LICENSE dvc.yaml params.yaml .dvcignore /source/
COPY .dvc/config /source/.dvc/
COPY conf /source/conf
COPY scnet /source/scnet
COPY pipeline /source/pipeline
RUN pip install --no-cache-dir --no-deps /source

ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled
