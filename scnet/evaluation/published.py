"""Table 4 of the paper: detectors on COCO test-dev. These are published figures, not ours.

Wang et al., "Single-Shot Object Detection with Split and Combine Blocks", Applied Sciences 10(18),
6382, 2020. The authors measured every FPS, and copied each AP from the detector's own publication.
The table's two Faster R-CNN rows have no FPS, so they have no place on a speed/accuracy plot.
"""

from typing import NamedTuple

HARDWARE = "RTX 2080 Ti"
DATA = "COCO test-dev"
SOURCE = "Wang et al. 2020, Table 4"


class Published(NamedTuple):
    family: str
    variant: str
    fps: float
    ap_percent: float


TABLE_4 = (
    Published("Mask R-CNN", "ResNeXt-101", 9.0, 39.8),
    Published("SSD", "300", 40.9, 25.1),
    Published("SSD", "512", 20.9, 28.8),
    Published("YOLOv2", "544", 40.0, 21.6),
    Published("YOLOv3", "608", 19.0, 33.0),
    Published("RefineDet", "320", 36.8, 29.4),
    Published("RefineDet", "512", 21.2, 33.0),
    Published("CenterNet", "DLA-34", 26.9, 39.2),
    Published("CenterNet", "Hourglass-104", 7.4, 42.1),
    Published("RetinaNet", "800", 5.0, 39.1),
    Published("ATSS", "ResNet-101", 14.9, 43.6),
    Published("ATSS", "ResNet-101-DCN", 11.7, 46.3),
    Published("SCNet", "SC-59 416", 51.0, 37.1),
    Published("SCNet", "SC-59 608", 40.0, 38.9),
)
