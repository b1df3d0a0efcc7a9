"""Apply a CatBoost model to an FCS file that FlowIO reads and writes. Usage: MODEL COFACTOR FILE OUT."""

import sys
from array import array
from pathlib import Path

import catboost
import flowio
import numpy as np

model_file, cofactor, source, out = sys.argv[1:]
model = catboost.CatBoostClassifier().load_model(model_file)
data = flowio.FlowData(source)
width = data.channel_count
raw = np.frombuffer(data.events, np.float32).reshape(-1, width)
spillover = np.array(data.text["spillover"].split(",")[1 + width :], float).reshape(width, width)

# CatBoost is fastest on single-precision columns.
scaled = (np.linalg.inv(spillover) / float(cofactor)).astype(np.float32).T @ raw.T
score = model.predict(np.arcsinh(scaled, out=scaled).T, prediction_type="RawFormulaVal", thread_count=2)
keep = score > 0

values = array("f")
values.frombytes(
    np.concatenate([raw, score[:, None], keep[:, None]], axis=1, dtype=np.float32).data.cast("B")
)
with Path(out).open("wb") as file:
    flowio.create_fcs(file, values, [*data.pnn_labels, "score", "keep"])
print(keep.sum())
