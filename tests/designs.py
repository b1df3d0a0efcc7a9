"""Simulated studies in which something other than the disease tells the classes apart.

Each function returns a feature table as a dictionary of columns, and who truly gave each sample. The disease raises
five of twenty features by `effect` SDs, so an effect of 0 is a study with no biology.
"""

import numpy as np

FEATURES = 20


def frame_of(ill, values, effect, **columns):
    values = values + effect * np.outer(ill, np.arange(FEATURES) < 5)
    features = {f"pop{j} pct": values[:, j] for j in range(FEATURES)}
    samples = [f"S{row}" for row in range(len(ill))]
    return {"sample": samples, "label": np.where(ill, "case", "control")} | features | columns


def noise(rng, count):
    return rng.normal(size=(count, FEATURES))


def plain(rng, effect):
    return frame_of(np.arange(60) % 2, noise(rng, 60), effect), np.arange(60)


def unnamed_repeats(rng, effect):
    """Twenty people with three visits each, of which only the values give any sign."""
    people = np.repeat(np.arange(20), 3)
    return frame_of(people % 2, noise(rng, 20)[people] + 0.5 * noise(rng, 60), effect), people


def repeat_visits(rng, effect):
    """The same, with names that show the visits."""
    frame, people = unnamed_repeats(rng, effect)
    return frame | {"sample": [f"P{row // 3:02}_visit{row % 3 + 1}" for row in range(60)]}, people


def confounded_batches(rng, effect):
    """Two batches, each with 80% of one class and its own shift of every feature."""
    late = np.arange(60) % 2
    ill = late ^ (np.arange(60) < 12)
    return frame_of(ill, noise(rng, 60) + noise(rng, 2)[late], effect, batch=late), np.arange(60)


def age_effect(rng, effect):
    """Cases are 15 years (1.5 SD) older, and age moves every feature."""
    ill = np.arange(60) % 2
    age = rng.normal(50 + 15 * ill, 10).round()
    return frame_of(
        ill, noise(rng, 60) + (age[:, None] - 57) / 12 * noise(rng, 1), effect, Age=age
    ), np.arange(60)


def curved_age_effect(rng, effect):
    """Cases are older and more varied in age, and the cells change only late in life."""
    ill = np.arange(60) % 2
    age = np.where(ill, rng.uniform(30, 90, 60), rng.uniform(25, 65, 60)).round()
    ageing = np.maximum(age[:, None] - 50, 0) / 10
    return frame_of(ill, noise(rng, 60) + ageing * noise(rng, 1), effect, Age=age), np.arange(60)


def outcome_column(rng, effect):
    """A survival time that follows the label, under a heading that no list of English words holds."""
    frame, people = plain(rng, effect)
    return frame | {"Verlauf": rng.exponential(np.where(frame["label"] == "case", 8, 40)).round(1)}, people


def pairs(rng, effect):
    """Fifteen people before and after, who differ from one another three times as much as from themselves."""
    people = np.repeat(np.arange(15), 2)
    return frame_of(
        np.arange(30) % 2, 3 * noise(rng, 15)[people] + noise(rng, 30), effect, subject=people
    ), people


def everything(rng, effect):
    """Forty people with two visits, confounded sites, age and sex that move the cells, and 3% of values missing."""
    people = np.repeat(np.arange(40), 2)
    ill = np.arange(40) % 2
    site, male = ill ^ (np.arange(40) < 12), rng.random(40) < 0.35 + 0.3 * ill
    age = rng.normal(50 + 10 * ill, 10).round()
    own = (
        noise(rng, 40)
        + noise(rng, 2)[site]
        + (age[:, None] - 55) / 12 * noise(rng, 1)
        + np.outer(male, noise(rng, 1))
    )
    values = own[people] + 0.5 * noise(rng, 80)
    values[rng.random(values.shape) < 0.03] = np.nan
    columns = {
        "Patient": people,
        "Site": site[people],
        "Age": age[people],
        "Sex": np.where(male, "M", "F")[people],
    }
    return frame_of(ill[people], values, effect, **columns), people


DESIGNS = {
    design.__name__: design
    for design in (
        plain,
        repeat_visits,
        unnamed_repeats,
        confounded_batches,
        age_effect,
        curved_age_effect,
        outcome_column,
        pairs,
        everything,
    )
}
