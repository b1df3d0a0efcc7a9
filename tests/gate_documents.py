"""Small gate files written from parts, and the tubes that they are drawn on."""

from xml.sax.saxutils import quoteattr

import numpy as np

from cytorule.data.sample import Channel, Sample
from cytorule.data.spillover import Spillover
from cytorule.gating import GateFile

URI = "http://www.isac-net.org/std/Gating-ML/v2.0"
XMLNS = f'xmlns:g="{URI}/gating" xmlns:t="{URI}/transformations" xmlns:d="{URI}/datatypes"'
SPILL = Spillover(("B", "C"), np.array([[1, 0.2], [0.1, 1]]))
SQUARE = [(0, 0), (4, 0), (4, 4), (0, 4)]
LINEAR = 'linear t:minRange="0" t:maxRange="1000" gain="1"'
LOG = 'log t:offset="1" t:decades="3"'
BIEX = 'biex t:length="256" t:maxRange="262144" t:neg="0" t:width="-100" t:pos="4.418539922"'
LOGICLE = 'logicle t:T="262144" t:W="0.5" t:M="4.5" t:A="0"'
ARCSINH = 'fasinh t:T="262144" t:M="4" t:A="1"'


def tube(rows, names="ABC", *, name="tube.fcs", **fields):
    values = np.array(rows, dtype=np.float64).reshape(-1, len(names))
    channels = tuple(each if isinstance(each, Channel) else Channel(each) for each in names)
    return Sample(name, channels, len(values), lambda start, stop: values[start:stop], **fields)


def channel(name):
    return f"<d:fcs-dimension d:name={quoteattr(name)}/>"


def dimension(
    name, low=None, high=None, *, scale=None, compensation="uncompensated", tag="dimension", more=""
):
    given = {"min": low, "max": high, "transformation-ref": scale, "compensation-ref": compensation}
    attributes = " ".join(f'g:{key}="{value}"' for key, value in given.items() if value is not None)
    return f"<g:{tag} {attributes}>{channel(name)}{more}</g:{tag.split()[0]}>"


def numbers(rows, row="g:vertex", cell="g:coordinate d:value"):
    return "".join(f"<{row}>" + "".join(f'<{cell}="{x}"/>' for x in xs) + f"</{row}>" for xs in rows)


def gate(kind, key, *parts, parent=None):
    above = f' g:parent_id="{parent}"' if parent else ""
    return f'<g:{kind}Gate g:id="{key}"{above}>{"".join(parts)}</g:{kind}Gate>'


def boolean(key, operation, *keys):
    operands = "".join(
        f'<g:gateReference g:ref="{k.lstrip("!")}" g:use-as-complement="{str(k[0] == "!").lower()}"/>'
        for k in keys
    )
    return gate("Boolean", key, f"<g:{operation}>{operands}</g:{operation}>")


def transformation(key, scale, bounds="", inner=""):
    return f'<t:transformation t:id="{key}" {bounds}><t:{scale}>{inner}</t:{scale.split()[0]}></t:transformation>'


def spectrum_matrix(dyes, detectors, rows, more=""):
    return (
        f'<t:spectrumMatrix t:id="M" {more}><t:fluorochromes>{"".join(map(channel, dyes))}</t:fluorochromes>'
        f"<t:detectors>{''.join(map(channel, detectors))}</t:detectors>"
        f"{numbers(rows, 't:spectrum', 't:coefficient t:value')}</t:spectrumMatrix>"
    )


def cytobank(name, number="", file="", compensation=-2):
    fields = f"<name>{name}</name><gate_id>{number}</gate_id><fcs_file_filename>{file}</fcs_file_filename>"
    fields += f"<compensation_id>{compensation}</compensation_id>"
    return f"<d:custom_info><cytobank>{fields}</cytobank></d:custom_info>"


def gatingml(*parts):
    return f"<g:Gating-ML {XMLNS}>{''.join(parts)}</g:Gating-ML>".encode()


def node(name, *parts, tag="Population", count=-1, children=()):
    below = f"<Subpopulations>{''.join(children)}</Subpopulations>"
    return f'<{tag} name={quoteattr(name)} owningGroup="" count="{count}">{"".join(parts)}{below}</{tag}>'


def drawn(kind, *parts, inside=1):
    return f'<Gate><g:{kind} eventsInside="{inside}">{"".join(parts)}</g:{kind}></Gate>'


def rectangle(name, low=None, high=None, inside=1):
    return drawn("RectangleGate", dimension(name, low, high), inside=inside)


def polygon(x, y, vertices):
    return drawn("PolygonGate", dimension(x), dimension(y), numbers(vertices))


def ellipse(x, y, foci, edge):
    points = f"<g:foci>{numbers(foci)}</g:foci><g:edge>{numbers(edge)}</g:edge>"
    return drawn("EllipsoidGate", dimension(x), dimension(y), points)


def dependents(*paths):
    return "<Dependents>" + "".join(f'<Dependent name="{path}"/>' for path in paths) + "</Dependents>"


def spillover_matrix(dyes, detectors, rows, name="Acquisition-defined", more=""):
    listed = "".join(f'<d:parameter d:name="{dye}"/>' for dye in dyes)
    body = "".join(
        f'<t:spillover d:parameter="{dye}">'
        + "".join(
            f'<t:coefficient d:parameter="{d}" t:value="{x}"/>' for d, x in zip(detectors, xs, strict=True)
        )
        + "</t:spillover>"
        for dye, xs in zip(dyes, rows, strict=True)
    )
    head = f't:spilloverMatrix name="{name}" prefix="Comp-" suffix="" {more}'
    return f"<{head}><d:parameters>{listed}</d:parameters>{body}</t:spilloverMatrix>"


def entry(*nodes, name="tube.fcs", scales=None, matrix="", keywords=None, events=-1):
    shown = "".join(
        f'<t:{scale}><d:parameter d:name="{key}"/></t:{scale.split()[0]}>'
        for key, scale in (scales or {}).items()
    )
    words = "".join(f'<Keyword name="{key}" value="{value}"/>' for key, value in (keywords or {}).items())
    return (
        f'<Sample><DataSet uri="file:/D:/study/{name}"/>{matrix}<Transformations>{shown}</Transformations>'
        f'<Keywords>{words}</Keywords><SampleNode name="{name}" sampleID="1" count="{events}">'
        f"<Subpopulations>{''.join(nodes)}</Subpopulations></SampleNode></Sample>"
    )


def workspace(*entries):
    return f"<Workspace {XMLNS}><Groups/><SampleList>{''.join(entries)}</SampleList></Workspace>".encode()


MATRIX = spillover_matrix("BC", "BC", SPILL.matrix)


def on_a(*values):
    """A tube whose one channel is called A."""
    return tube(values, "A")


def inside(document, name, sample):
    """Return 1 for each event in the named gate, and 0 for each other."""
    return GateFile(document, "gates.xml").population(name, sample).members(sample).astype(int).tolist()
