import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest

import scnet
from scnet.inference import agreement, openvino_runtime
from scnet.inference.export import export, write_export
from scnet.inference.latency import measure, write_untrained
from scnet.model.card import MODEL_FILES, read_card
from scnet.model.spec import named
from scnet.model.weights import load_network, save_model

FORMATS = ["onnx", "openvino"]


@pytest.mark.parametrize("format", FORMATS)
def test_wide_tall_tiny_and_empty_images(model, exports, picture, assert_same, format):
    reference, exported = (scnet.load(folder, exact=True) for folder in (model, exports[format]))
    for image in (picture(900, 50), picture(70, 400), picture(5, 4)):
        assert len(reference(image).scores)
        assert_same(exported(image), reference(image))
    # Every inner cell of a blank image has the same score, so NMS may keep any of them.
    blank = np.zeros((60, 80, 3), np.uint8)
    assert agreement.difference(reference.runtime, exported.runtime, [blank]).score < 1e-4


def test_the_graphs_give_final_boxes_to_a_caller_without_scnet(model, exports, picture):
    image = picture(96, 64)
    inputs = {"image": image[None], "threshold": np.array([0.1], np.float32)}
    onnx.checker.check_model(exports["onnx"] / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(exports["onnx"] / "model.onnx")
    exact = {"INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.compile_model(exports["openvino"] / "model.xml", "CPU", exact)
    expected = scnet.load(model, exact=True)(image, threshold=0.1)
    assert len(expected.scores) > 5
    for rows in (session.run(["detections"], inputs)[0], compiled(inputs)["detections"]):
        np.testing.assert_allclose(rows[:, :4].clip(0, [96, 64] * 2), expected.boxes, atol=0.01)
        np.testing.assert_allclose(rows[:, 4], expected.scores, atol=1e-4)
        assert rows[:, 5].tolist() == expected.labels.tolist()


@pytest.mark.parametrize("format", FORMATS)
def test_a_graph_has_its_models_limit_of_boxes(make_model, picture, tmp_path, format):
    network, card = load_network(make_model(max_detections=400, nms_iou=1))
    write_export(network, replace(card, size=160), tmp_path, format)
    inputs = {"image": picture(160, 160)[None], "threshold": np.zeros(1, np.float32)}
    compiled = openvino.compile_model(tmp_path / MODEL_FILES[format][0], "CPU")
    assert len(compiled(inputs)["detections"]) == 400
    assert 300 < len(scnet.load(tmp_path)(picture(160, 160), threshold=0)) <= 400


@pytest.mark.parametrize("runtime", ["torch", *FORMATS])
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"classes": list("abcd")}, "classes has 4 names and category_ids has 3"),
        ({"classes": list("abcd"), "category_ids": [1, 2, 3, 4]}, r"4 classes|classes \(4\)"),
        ({"classes": list("ab"), "category_ids": [1, 2]}, r"2 classes|classes \(2\)"),
        ({"nms_iou": 60}, "nms_iou must be from 0 to 1"),
        ({"threshold": 25}, "threshold must be from 0 to 1"),
        ({"size": 0}, "size must be from 32"),
        ({"max_detections": 0}, "max_detections must be from 1"),
    ],
)
def test_a_wrong_edit_of_model_json_is_named(model, exports, tmp_path, runtime, edit, message):
    shutil.copytree(exports.get(runtime, model), tmp_path, dirs_exist_ok=True)
    card = tmp_path / "model.json"
    card.write_text(json.dumps(json.loads(card.read_bytes()) | edit))
    with pytest.raises(scnet.UserError, match=f"model.json.*({message})"):
        scnet.load(tmp_path)


def test_coordinates_stay_exact_in_reduced_precision(exports):
    """bf16 would round every coordinate past 1024 to a multiple of 8."""
    image = agreement.generated_image((2048, 32))[None]
    quick, exact = (scnet.load(exports["openvino"], exact=e).runtime for e in (False, True))
    errors = abs(quick.forward(image)[0] - exact.forward(image)[0])[0, 128:256]
    assert np.median(errors) < 0.5


def test_the_papers_network_exports(make_model, picture, assert_same, tmp_path):
    model, image = make_model(replace(named("sc-32"), width=0.06)), picture(96, 70)
    export(model, tmp_path, "onnx")
    assert "Mish" in {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}
    assert_same(scnet.load(tmp_path)(image), scnet.load(model, exact=True)(image))


@pytest.mark.parametrize("format", FORMATS)
def test_int8_is_smaller_and_close(model, exports, dataset, tmp_path, format):
    found = export(model, tmp_path, format, dataset.split("train"))
    weights = "model.onnx" if format == "onnx" else "model.bin"
    assert (tmp_path / weights).stat().st_size < (exports[format] / weights).stat().st_size / 2
    assert read_card(tmp_path).precision == "int8"
    assert 0 < found.score < 0.05


def test_an_export_that_disagrees_is_not_written(model, tmp_path, monkeypatch):
    from scnet.inference.onnx_graph import trace

    network, _ = load_network(model)
    network.heads[0].predictor.bias.data[0] += 0.1
    monkeypatch.setattr("scnet.inference.export.trace", lambda _: trace(network))
    with pytest.raises(scnet.UserError, match="disagrees with PyTorch"):
        export(model, tmp_path / "out", "onnx")
    assert not list(tmp_path.iterdir())


def test_a_model_that_bf16_moves_too_far_runs_in_float32(model, tmp_path, monkeypatch):
    monkeypatch.setattr(agreement, "HALF", agreement.EXACT)
    assert export(model, tmp_path, "openvino").within(agreement.EXACT)
    assert scnet.load(tmp_path).runtime.name == "OpenVINO fp32"


def test_bf16_is_checked_on_loading_if_the_export_could_not_check_it(model, tmp_path, monkeypatch):
    if not openvino_runtime.has_bf16():
        pytest.skip("needs a CPU with bf16")
    with monkeypatch.context() as other_cpu:
        other_cpu.setattr(openvino_runtime, "has_bf16", lambda: False)
        write_export(*load_network(model), tmp_path, "openvino")
    assert scnet.load(tmp_path).runtime.name == "OpenVINO bf16"
    monkeypatch.setattr(agreement, "HALF", agreement.EXACT)
    assert scnet.load(tmp_path).runtime.name == "OpenVINO fp32"


def test_bf16_is_used_where_the_cpu_has_it(exports):
    able = "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    assert scnet.load(exports["openvino"]).runtime.name == f"OpenVINO {'bf16' if able else 'fp32'}"


def test_signals_still_work_after_a_detector_is_dropped(exports):
    script = (
        "import gc, signal, sys, scnet; signal.signal(signal.SIGUSR1, lambda *_: print('handled'));"
        "scnet.load(sys.argv[1]); gc.collect(); signal.raise_signal(signal.SIGUSR1)"
    )
    command = [sys.executable, "-c", script, exports["openvino"]]
    assert subprocess.run(command, capture_output=True).stdout == b"handled\n"


def test_a_diverged_model_is_not_exported(model, tmp_path):
    network, card = load_network(model)
    network.heads[0].predictor.bias.data[:] = np.nan
    save_model(tmp_path / "model", network, card)
    with pytest.raises(scnet.UserError, match="disagrees"):
        export(tmp_path / "model", tmp_path / "out", "onnx")


def test_only_an_earlier_export_is_replaced(model, exports, tmp_path):
    with pytest.raises(scnet.UserError, match="holds a trained model"):
        export(model, model, "onnx")
    with pytest.raises(scnet.UserError, match="exported already"):
        export(exports["onnx"], tmp_path, "openvino")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(scnet.UserError, match="other files"):
        export(model, tmp_path, "onnx")
    shutil.copytree(exports["openvino"], tmp_path, dirs_exist_ok=True)
    export(model, tmp_path, "onnx")
    assert {path.name for path in tmp_path.iterdir()} == {"model.json", "model.onnx", "notes.txt"}


@pytest.mark.parametrize(
    ("format", "name"),
    [("onnx", "model.onnx"), ("openvino", "model.xml"), ("openvino", "model.bin")],
)
def test_a_damaged_export_is_named(exports, tmp_path, format, name):
    shutil.copytree(exports[format], tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:500])
    with pytest.raises(scnet.UserError, match="missing or damaged"):
        scnet.load(tmp_path)


def test_an_export_runs_without_the_training_packages(exports):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["torch", "ray", "mlflow", "onnx", "nncf", "safetensors"]))
import numpy, scnet
for folder in {[str(folder) for folder in exports.values()]}:
    print(scnet.load(folder)(numpy.zeros((9, 9, 3), "uint8"), threshold=0).boxes.shape[1])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["4", "4"], done.stderr


def test_latency_is_split_into_its_steps(exports, picture):
    latency = measure(scnet.load(exports["onnx"]), [picture(200, 100)], seconds=0.01)
    parts = latency.prepare_ms, latency.network_ms, latency.post_ms
    assert 0 < min(parts) <= max(parts) < latency.median_ms <= latency.p95_ms
    assert latency.runtime == "ONNX Runtime fp32"


@pytest.mark.parametrize(("runtime", "name"), [("torch", "PyTorch"), ("openvino", "OpenVINO")])
def test_a_spec_is_timed_in_the_runtime_asked_for(model, runtime, name, tmp_path):
    write_untrained(tmp_path, read_card(model).spec, 2, 64, runtime)
    assert measure(scnet.load(tmp_path, exact=True), seconds=0.01).runtime.startswith(name)
