import io
import json
import zlib
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from scnet.data.prepare import prepare

WIDTH, HEIGHT = 80, 40


class Source:
    """Writes one small scene in any layout. Its images are 80x40, and all differ."""

    CLASSES = ("cat", "dog")
    SCENE = {  # noqa: RUF012
        "train": {
            "a": [("cat", 8, 4, 40, 20), ("dog", 40, 10, 80, 40)],
            "b": [("dog", 0, 0, 20, 10)],
        },
        "val": {"c": [("cat", 20, 10, 60, 30), ("dog", 4, 2, 12, 8)]},
    }

    def __init__(self, root):
        self.root = root

    @staticmethod
    def picture(seed, size=(WIDTH, HEIGHT), format="JPEG", **options):
        rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
        data = io.BytesIO()
        pixels = rng.integers(0, 255, (size[1], size[0], 3), np.uint8)
        Image.fromarray(pixels).save(data, format, **options)
        return data.getvalue()

    def write(self, name, content):
        if isinstance(content, dict | list):
            content = json.dumps(content)
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def image(self, name, **options):
        return self.write(name, self.picture(Path(name).stem, **options))

    def edit(self, name, change):
        content = json.loads((self.root / name).read_text())
        change(content)
        self.write(name, content)

    def replace(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def entries(self):
        for split, images in self.SCENE.items():
            for stem, boxes in images.items():
                yield split, stem, boxes

    def coco(self, images="{split}", labels="{split}/labels.json", val="val"):
        files = {}
        for number, (split, stem, boxes) in enumerate(self.entries(), 1):
            split = val if split == "val" else split
            self.image(f"{images.format(split=split)}/{stem}.jpg")
            categories = [{"id": i, "name": name} for i, name in enumerate(self.CLASSES, 1)]
            empty = {"images": [], "annotations": [], "categories": categories}
            content = files.setdefault(labels.format(split=split), empty)
            size = {"width": WIDTH, "height": HEIGHT}
            content["images"].append({"id": number, "file_name": f"{stem}.jpg", **size})
            for name, x1, y1, x2, y2 in boxes:
                content["annotations"].append(
                    {
                        "id": len(content["annotations"]) + 1,
                        "image_id": number,
                        "category_id": self.CLASSES.index(name) + 1,
                        "bbox": [x1, y1, x2 - x1, y2 - y1],
                    }
                )
        for name, content in files.items():
            self.write(name, content)
        return self

    def yolo(self, images="images/{split}", labels="labels/{split}", names="data.yaml"):
        for split, stem, boxes in self.entries():
            self.image(f"{images.format(split=split)}/{stem}.jpg")
            rows = [
                f"{self.CLASSES.index(name)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
                f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
                for name, x1, y1, x2, y2 in boxes
            ]
            self.write(f"{labels.format(split=split)}/{stem}.txt", "".join(rows))
        if names:
            self.write(names, "names: [cat, dog]\n" if names.endswith("yaml") else "cat\ndog\n")
        return self

    def voc(self, images="{split}", labels="{split}", sets=None):
        for split, stem, boxes in self.entries():
            self.image(f"{images.format(split=split)}/{stem}.jpg")
            objects = "".join(
                f"<object><name>{name}</name><difficult>0</difficult>\n<bndbox><xmin>{x1}</xmin>"
                f"<ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
                for name, x1, y1, x2, y2 in boxes
            )
            self.write(
                f"{labels.format(split=split)}/{stem}.xml",
                f"<annotation><filename>{stem}.jpg</filename>\n"
                f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>\n"
                f"{objects}</annotation>\n",
            )
        for split, stems in self.SCENE.items() if sets else ():
            self.write(f"{sets}/{split}.txt", "\n".join(stems))
        return self

    def cvat(self):
        images = ""
        for split, stem, boxes in self.entries():
            self.image(f"images/{stem}.jpg")
            images += f'<image name="{stem}.jpg" subset="{split.title()}" width="80" height="40">'
            for name, x1, y1, x2, y2 in boxes:
                images += f'<box label="{name}" xtl="{x1}" ytl="{y1}" xbr="{x2}.00" ybr="{y2}"/>'
            images += "</image>"
        self.write("annotations.xml", f"<annotations><version>1.1</version>{images}</annotations>")
        return self

    def labelme(self):
        for split, stem, boxes in self.entries():
            self.image(f"{split}/{stem}.jpg")
            shapes = [
                {"label": name, "shape_type": "rectangle", "points": [[x2, y2], [x1, y1]]}
                for name, x1, y1, x2, y2 in boxes
            ]
            size = {"imageWidth": WIDTH, "imageHeight": HEIGHT}
            self.write(f"{split}/{stem}.json", {"shapes": shapes, **size})
        return self

    def csv(self, images="{split}", labels="{split}/_annotations.csv"):
        files = {}
        for split, stem, boxes in self.entries():
            self.image(f"{images.format(split=split)}/{stem}.jpg")
            header = ["filename,width,height,class,xmin,ymin,xmax,ymax"]
            rows = files.setdefault(labels.format(split=split), header)
            rows += [",".join(map(str, (f"{stem}.jpg", WIDTH, HEIGHT, *box))) for box in boxes]
        for name, rows in files.items():
            self.write(name, "\n".join(rows) + "\n")
        return self

    def label_studio(self):
        tasks = []
        for split, stem, boxes in self.entries():
            self.image(f"{split}/{stem}.jpg")
            result = [
                {
                    "from_name": "label",
                    "type": "rectanglelabels",
                    "original_width": WIDTH,
                    "original_height": HEIGHT,
                    "value": {
                        "x": 100 * x1 / WIDTH,
                        "y": 100 * y1 / HEIGHT,
                        "width": 100 * (x2 - x1) / WIDTH,
                        "height": 100 * (y2 - y1) / HEIGHT,
                        "rectanglelabels": [name],
                    },
                }
                for name, x1, y1, x2, y2 in boxes
            ]
            data = {"image": f"/data/upload/1/0a1b2c3d-{stem}.jpg"}
            tasks.append({"data": data, "annotations": [{"result": result}]})
        self.write("project-1.json", tasks)
        return self

    def prepare(self, path=None, **options):
        out = self.root.with_name(f"{self.root.name}-prepared")
        return Prepared(prepare(path or self.root, out, **options))

    def snapshot(self):
        files = sorted(self.root.rglob("*"))
        return {
            path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in files
        }


class Prepared:
    """A prepared dataset, read back in the form of Source.SCENE."""

    def __init__(self, dataset):
        self.dataset = dataset
        self.summary = json.loads((dataset.path / "summary.json").read_text())
        self.repairs = self.summary["repair_counts"]
        self.scene = {name: self._images(dataset.split(name)) for name in dataset.splits}
        self.images = {
            stem: boxes for split in self.scene.values() for stem, boxes in split.items()
        }

    def _images(self, split):
        images = {}
        for index in range(len(split)):
            stem = Path(split.file_name(index)).stem
            if self.dataset.kind == "classification":
                images[stem] = self.dataset.classes[split.labels[index]]
            else:
                boxes, labels, _ = split.objects(index)
                pairs = zip(labels, boxes.tolist(), strict=True)
                images[stem] = [(self.dataset.classes[label], *box) for label, box in pairs]
        return images

    def truth(self, split):
        return json.loads(self.dataset.split(split).truth.read_text())

    def perfect_ap(self, split):
        """pycocotools' AP for the split's own boxes, fed back as detections."""
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval

        own, results = self.dataset.split(split), []
        for index, image_id in enumerate(own.image_ids.tolist()):
            boxes, labels, crowd = own.objects(index)
            for (x1, y1, x2, y2), label in zip(boxes[~crowd].tolist(), labels[~crowd], strict=True):
                category = self.dataset.category_ids[label]
                box = [x1, y1, x2 - x1, y2 - y1]
                results.append(
                    {"image_id": image_id, "category_id": category, "bbox": box, "score": 1}
                )
        truth = COCO(own.truth)
        scorer = COCOeval(truth, truth.loadRes(results), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
        return round(scorer.stats[0], 12)


@pytest.fixture
def new_source(tmp_path):
    numbers = count()
    return lambda: Source(tmp_path / f"source{next(numbers)}")


@pytest.fixture
def source(new_source):
    return new_source()
