"""Apply a CatBoost model and two scatter gates to an FCS file that FlowIO reads and writes.

Usage: MODEL SETTINGS FILE OUT. The file's channels are FSC-A, FSC-H, SSC-A, the stains and Time.
"""

import sys
from array import array
from pathlib import Path

import catboost
import flowio
import numpy as np

model_file, settings_file, source, out = sys.argv[1:]
model, settings = catboost.CatBoostClassifier().load_model(model_file), np.load(settings_file)
data = flowio.FlowData(source)
raw = np.frombuffer(data.events, np.float32).reshape(-1, data.channel_count)
stains = len(settings["cofactors"])
spillover = np.array(data.text["spillover"].split(",")[1 + stains :], float).reshape(stains, stains)

# CatBoost is fastest on single-precision columns.
mixing = np.eye(data.channel_count - 1, data.channel_count, dtype=np.float32)
mixing[3:, 3:-1] = (np.linalg.inv(spillover) / settings["cofactors"]).T
scaled = mixing @ raw.T
np.arcsinh(scaled[3:], out=scaled[3:])
score = model.predict(scaled.T, prediction_type="RawFormulaVal", thread_count=2)
area, height = scaled[:2]
keep = (score > 0) & (area >= float(settings["smallest"])) & (area <= float(settings["ratio"]) * height)

values = array("f")
values.frombytes(
    np.concatenate([raw, score[:, None], keep[:, None]], axis=1, dtype=np.float32).data.cast("B")
)
with Path(out).open("wb") as file:
    flowio.create_fcs(file, values, [*data.pnn_labels, "score", "keep"])
print(keep.sum())
