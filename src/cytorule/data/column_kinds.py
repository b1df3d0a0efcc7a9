"""What the heading of a column of numbers says that it holds: a measurement of cells, or a clinical record.

No list of words is complete. So `io/sheets/measurement_columns.py` also compares a column with the others in its
table, and asks about one that stands apart.
"""

import re

from cytorule.data.channels import METAL, SCATTER
from cytorule.data.names import words


def _any_word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(pattern.split())})\b")


_COVARIATE = _any_word(
    "age alter edad sex gender geschlecht sexe sexo male female bmi ethnicity race smok(er|ing)"
)
# Words that may stand beside a covariate's name without changing what it is, as in "Age at diagnosis (years)".
_BESIDE_COVARIATE = _any_word(
    r"at in of is the \d+ [a-z]\d? years? yrs? months? weeks? days? kg group band category code status biological "
    r"patient pt subject donor diagnosis dx sampling sample collection draw baseline entry enroll?ment inclusion"
)
_OUTCOME = _any_word(
    r"surviv\w* (os|[pderl]fs|pod)\d* dss ttp ttr tt?e time (hour|day|week|month|year|yr)s? mos duration "
    r"death died deceased alive mortality vital relapse\w* recur\w* progress(ion|ed) remission respon(se|der) "
    r"follow\w* fu censor\w* outcome recovery engraftment onset stay los icu discharged?"
)
_CLINICAL = _any_word(
    r"age dead event status stage grade risk severity score ecog karnofsky kps sofa apache ipi ipss sledai das28 edss "
    r"dose cycles? therapy treat(ed|ment) transplant\w* mutat\w* karyotype weight height pressure temperature "
    r"wbc rbc hb hgb ha?emoglobin ha?ematocrit plt ldh crp esr ferritin creatinine albumin bilirubin glucose hba1c "
    r"viral titre titer serostatus cmv"
)
_KIND = _any_word(
    r"(sub)?type class(ification)? diagnos[ie]s disease entity fab icd\d* who histology stage grade risk genotype "
    r"karyotype mutation treatment therapy regimen arm group tissue"
)
_CELLS = _any_word(
    rf"cd\d\w* (?:{METAL})\w* cells? \w*cytes? \w*phils? \w*blasts? lymph(s|oid)? monos? grans? myeloid macrophages? "
    r"[tb] nkt? t?regs? th\d+ tfh t[ce]m temra mait ilc\d? [mpc]?dcs? mdscs? hscs? na[iï]ve memory plasma stem "
    r"dn dp eos basos? neut(ro)?s? transitional switched viab(le|ility) apoptotic "
    r"live singlets? beads? ungated unassigned pop(ulation)?s?\d* (meta)?clusters?\d* gates?\d* subsets?\d* "
    r"hla\w* ig[adegm]\d? tcr\w* c[cx]+r\d+ pd\s?l?1 ki\s?67 foxp3 kappa lambda fitc pe apc percp fl\d+"
)
# Most proteins have a number in their symbol, as LAG-3 and IL6 do. These are the usual ones that have none.
_PROTEIN = _any_word(
    r"[a-z]{1,6}\s?\d+[a-z]? tigit icos mpo tdt t\s?bet eomes helios tox ror\w* perforin granzyme gzm\w* "
    r"tnf\w* ifn\w* tgf\w* g?m?\s?csf vegf baff erk akt nf\s?kb epcam"
)
_STATISTIC = _any_word(r"pct percent(age)? freq(uency)? share fraction g?mfi mean median sd std cv cor q\d\d")
_ISOTYPE = re.compile(r"isotype|\biso\b|\b(?:m|ms|mouse|rat) ?igg|\bigg ?(?:1|2[ab])\b")
_SCATTER = re.compile(SCATTER, re.IGNORECASE)


def heading_words(heading: str) -> str:
    """Return a heading's words in lower case, with those that were run together parted: 'time to relapse'."""
    return words(re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z]?[a-z]{3})", " ", heading))


def is_covariate(heading: str) -> bool:
    """Say whether a heading names a trait, such as age or sex, that moves the cells whatever the diagnosis."""
    rest, found = _COVARIATE.subn("", heading_words(heading))
    return found > 0 and not _BESIDE_COVARIATE.sub("", rest).strip()


def names_an_outcome(heading: str) -> bool:
    """Say whether a heading speaks of time, or of what became of the patient."""
    return bool(_OUTCOME.search(heading_words(heading)))


def is_clinical(heading: str) -> bool:
    """Say whether a heading names an outcome or another clinical record, and no cells."""
    has_word = names_an_outcome(heading) or bool(_CLINICAL.search(heading_words(heading)))
    return has_word and not names_cells(heading)


def names_cells(heading: str) -> bool:
    """Say whether a heading names a marker or a population, or has FlowJo's form 'population | statistic'."""
    spellings = f"{words(heading)} {heading_words(heading)}"
    return "|" in heading or bool(_CELLS.search(spellings) or _SCATTER.search(heading))


def names_a_protein(heading: str) -> bool:
    """Say whether a heading is just a protein's name. "TNF response" may as well be the outcome of a therapy."""
    spelling = words(heading)
    is_numbered_word = has_a_word(heading) and bool(re.search(r"\d", spelling))  # as "Verlauf 2" is
    return bool(_PROTEIN.fullmatch(spelling)) and not is_numbered_word


def has_a_word(heading: str) -> bool:
    """Say whether a heading spells out a word, unlike the symbols of genes and proteins, such as pSTAT3."""
    return any(run.islower() for run in re.findall(r"(?=([^\W\d_]{4}))", heading))


def names_a_kind(heading: str) -> bool:
    """Say whether a heading is that of categories, such as the subtypes M0 to M7, which many people share."""
    spelling = heading_words(heading)
    return bool(_KIND.search(spelling)) and not re.search(r"\b(?:id|no|nr|number)\b", spelling)


def names_a_statistic(heading: str) -> bool:
    """Say whether a heading says what was computed, such as a percentage or a median."""
    return "%" in heading or "|" in heading or bool(_STATISTIC.search(words(heading)))


def is_scatter(marker: str) -> bool:
    """Say whether a marker is light scatter, which needs no antibody. "CD45 dim SSC low" is a population."""
    return bool(_SCATTER.search(marker)) and not _CELLS.search(words(marker)) and "|" not in marker


def is_isotype_control(marker: str) -> bool:
    """Say whether a marker is an antibody that binds nothing in particular. "IgG1+ B cells" is a population."""
    return bool(_ISOTYPE.search(words(marker))) and not re.search(r"[+|%]|cell", marker.lower())
