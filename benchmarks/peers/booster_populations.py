"""Learn and name populations with LightGBM or CatBoost, in FCS files that FlowIO reads and writes.

Usage: fit LIBRARY SETTINGS MODEL VALIDATE FILE..., or apply LIBRARY MODEL OUT FILE.... It prints the seconds that
all its work took after the imports, and those spent in the library. It aligns nothing, and finds no medians.
"""

import json
import sys
import time
from array import array
from importlib import import_module
from pathlib import Path

import flowio
import numpy as np

COFACTOR, THREADS = 150, 2

job, name, *words = sys.argv[1:]
library = import_module(name.lower())
start, seconds = time.perf_counter(), {"library": 0.0, "validation": 0.0}


def read(path):
    data = flowio.FlowData(path)
    return np.frombuffer(data.events, np.float32).reshape(-1, data.channel_count), data.pnn_labels


def train(X, y, settings):
    if name == "CatBoost":
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": THREADS}
        return library.CatBoostClassifier(loss_function="MultiClass", **settings, **quiet).fit(X, y)
    quiet = {"verbose": -1, "force_col_wise": True, "num_threads": THREADS}
    parameters = {"objective": "multiclass", "num_class": y.max() + 1, **settings, **quiet}
    return library.train(parameters, library.Dataset(X, y))


def predict(model, X):
    if name == "CatBoost":
        return model.predict(X, prediction_type="RawFormulaVal", thread_count=THREADS).argmax(axis=1)
    return model.predict(X, raw_score=True, num_threads=THREADS).argmax(axis=1)


def timed(part, function, *arguments):
    began = time.perf_counter()
    outcome = function(*arguments)
    seconds[part] += time.perf_counter() - began
    return outcome


def validate(X, y, sample_of, settings):
    for own in (sample_of == each for each in np.unique(sample_of)):
        predict(train(X[~own], y[~own], settings), X[own])


def fit(settings, model_file, validating, *files):
    samples = [read(file)[0] for file in files]
    events, sample_of = np.vstack(samples), np.repeat(range(len(samples)), list(map(len, samples)))
    X, y = np.arcsinh(events[:, :-1] / COFACTOR), events[:, -1].astype(int)
    timed("library", train, X, y, json.loads(settings)).save_model(model_file)
    if validating == "True":
        timed("validation", validate, X, y, sample_of, json.loads(settings))


def apply(model_file, out, *files):
    if name == "CatBoost":
        model = library.CatBoostClassifier().load_model(model_file)
    else:
        model = library.Booster(model_file=model_file)
    with Path(out, "counts.csv").open("w") as table:
        for file in files:
            raw, channels = read(file)
            # CatBoost is fastest on single-precision columns, and LightGBM on rows.
            scaled = np.multiply(raw, 1 / COFACTOR, order="F" if name == "CatBoost" else "C")
            named = timed("library", predict, model, np.arcsinh(scaled, out=scaled))
            values = array("f")
            values.frombytes(np.concatenate([raw, named[:, None]], axis=1, dtype=np.float32).data.cast("B"))
            with Path(out, Path(file).name).open("wb") as copy:
                flowio.create_fcs(copy, values, [*channels, "population"])
            print(Path(file).name, *np.bincount(named), sep=",", file=table)


{"fit": fit, "apply": apply}[job](*words)
print(json.dumps({**seconds, "work": time.perf_counter() - start}))
