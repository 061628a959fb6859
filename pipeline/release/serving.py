"""The MLflow model that serves a detector.

MLflow stores this file as it is with each version and runs it on loading, so nothing is pickled.
It may import `scnet`, which is stored beside it, but not `pipeline`.
"""

from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from scnet.errors import UserError
from scnet.inference.detector import load
from scnet.inference.request_limits import check_request


class ServedDetector(PythonModel):
    """A row in holds an image file's bytes; its row out has xyxy pixel boxes, scores and labels."""

    _skip_type_hint_validation = True  # the registry gives the signature

    def load_context(self, context: PythonModelContext) -> None:
        self.detector = load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        images = [bytes(image) for image in model_input["image"]]
        threshold = (params or {}).get("threshold")
        try:
            check_request(images)
            results = [self.detector(image, threshold) for image in images]  # one in memory at once
        except UserError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        rows = [
            (
                found.boxes.tolist(),
                found.scores.tolist(),
                found.labels.tolist(),
                [self.detector.classes[label] for label in found.labels],
            )
            for found in results
        ]
        return pd.DataFrame(rows, columns=["boxes", "scores", "labels", "names"])


set_model(ServedDetector())
