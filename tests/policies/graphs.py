"""Small ONNX graphs, written as text."""

import onnx
import onnxruntime


def graph(folder, text, opset=18):
    header = f'<ir_version: 8, opset_import: ["" : {opset}]>'
    onnx.save(onnx.parser.parse_model(header + text), folder / "p.onnx")
    return folder / "p.onnx"


def untouched(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
