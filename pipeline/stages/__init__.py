"""One module for each stage of dvc.yaml."""

STAGES = (
    "hash_code", "watch", "prepare", "prepare_pretrain", "pretrain", "budget", "train", "search",
    "finalists", "release", "report",
)  # fmt: skip
