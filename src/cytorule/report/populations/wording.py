"""Sentences that the methods paragraphs of both commands share."""

from cytorule.populations.model import PopulationModel

CLASSIFIERS = {
    "lda": "linear discriminant analysis",
    "qda": "quadratic discriminant analysis",
    "flexible": "a blend of boosted trees and a neural network",
}


def classifiers(model: PopulationModel) -> str:
    kind = CLASSIFIERS.get(model.method, model.method)
    if model.gater.hierarchy.is_flat:
        return f"Cells were classified by {kind}."
    return (
        f"Within each parent population, each set of gates that share no cells was learnt by {kind}, and Boolean "
        "gates were computed from the others."
    )


def adaptation(model: PopulationModel) -> str:
    extent = "in full" if model.gates_follow else "where it went well beyond that among the training samples"
    return (
        "Each sample's drift was estimated by itself, channel by channel, against a Student-t mixture of the "
        f"training populations with free proportions, and was corrected {extent}. Cells far from every component of "
        "that mixture, and clusters of cells where training had next to none, were left unassigned."
    )
