"""What the names of columns and series mean, in the languages that portals use."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import filterfalse
from typing import cast

from meterveil.readers.options import Unit

UNIT_FACTOR: dict[Unit, float] = {"W": 1, "kW": 1e3, "MW": 1e6, "Wh": 1, "kWh": 1e3, "MWh": 1e6}
_MAX_NAME_LENGTH = 200
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=k)(?=W)")
_PLUS = re.compile(r"(?<![a-z])[ap]\+|\+[ap](?![a-z])")  # As in A+ and -P.
_MINUS = re.compile(r"(?<![a-z])[ap]-(?!\w)|(?<!\w)-[ap](?![\w-])")
_WORD = re.compile(r"[^\W_]+|[€$£%]")


def fold(name: str) -> str:
    """Lower-case words without accents or punctuation: `Usage_kWh` is `usage k wh`.

    It is also given cells, which may be readings, so it must keep no cache.
    """
    text = unicodedata.normalize("NFKD", name[:_MAX_NAME_LENGTH])
    text = _CAMEL_HUMP.sub(" ", "".join(filterfalse(unicodedata.combining, text))).casefold()
    return " ".join(_WORD.findall(_MINUS.sub(" export ", _PLUS.sub(" import ", text))))


def same_name(one: str, other: str) -> bool:
    return fold(one).replace(" ", "") == fold(other).replace(" ", "")


def listing(names: Iterable[str]) -> str:
    shown = [repr(name[:80]) for name in names]
    return ", ".join(shown[:12]) + (f" and {len(shown) - 12} more" if len(shown) > 12 else "")


def _words(alternatives: str) -> re.Pattern[str]:
    """`*` stands for the rest of a word, `_` for the space between two."""
    pattern = "|".join(alternatives.split()).replace("*", r"\w*").replace("_", " ")
    return re.compile(rf"(?<!\S)(?:{pattern})(?!\S)")


TIME = _words("""
    *time* *date* *datum* *zeit* tijd* tid* stamp* ts unix* epoch utc fecha data dia day jour
    horodat* hora* hour* heure uur ora stunde period* interval* last_changed last_updated he
""")
START = _words("start* begin* from van vanaf von ab d.?but inicio inizio desde fra fran od dal")
END = _words("end ends ending ende end(?:time|date|datum) eind* until to tot bis fin fine hasta")
ENDS_SAID = _words("(?:interval|period|hour)_ending end_of_(?:the_|each_)?(?:interval|period)")
BOOKKEEPING = _words("revis* updated? created modified published inserted billing")
UTC = _words("utc gmt")

EXPORT = _words(r"""
    export* return* ret inje[ck]t* terug* *einspeis* r.{1,2}cklieferung received feed_?in
    to_grid surplus exceden* vertid* immess* sold 2_[78]_\d as_k_?wh
""")
# From the most to the least certain to be grid import.
IMPORT_BY_RANK = (
    _words(r"""
        import* offtake afname *bezug delivered levering geleverd soutir* pr.?l.?v* from_grid
        purchased bought 1_[78]_\d ae_k_?wh
    """),
    _words("""
        usage used? consum* consomm* *verbruik *verbrauch f.?rbruk* forbrug kulutus zu.?ycie
        pob.?r spot.?eba
    """),
    _words("net netto grid"),
    _words("""
        energ* nergie power electric* elektri* stroom strom load demand leistung vermogen
        puissance potencia
    """),
    _words("value* valeur valor* *wert waarde volum* quantity amount reading state menge"),
)
PRODUCTION = _words("generat* produc* produkt* solar pv opwek* erzeug* yield")
OTHER_QUANTITY = _words(r"""
    [€$£%] cost* price* *kosten *preis prijs prix eur euro usd gbp pence cents? charge* gas* gaz
    water m3 therms? ccf reacti* react blind* inducti* capaciti* k?_?varh? k?_?vah? apparent
    volt* amps? factor frequency co2 temp* humidity max* minimum duration status
    quality flag id number serial autocons* self battery (?:p|c|ct|per)_k_?wh
    (?<!\d\s)min current(?!_(?:power|usage|consum|demand|load))
""")
SUM_OF_PARTS = _words("total* totaal gesamt* sum summe som suma")
PART = _words(r"""
    [tl]?\d+ [abc] tarif* rate phase fase day night dag nacht tag jour nuit peak off offpeak on
    mid shoulder low high normal normaal dal piek laag hoog ht nt hp hc dutch users
""")
COUNTER = _words("""
    counter cumul* kumul* index *stand standen meter_reading register_reading odometer lifetime
    [12]_8_\\d
""")
PER_INTERVAL = _words("interval* delta per hourly")

UNIT_COLUMN = _words("units? uom unite? eenheid *einheit unidad unita enhet")
SERIES_COLUMN = _words("entity* statistic_id register direction richting channel obis* sensor")
METER_COLUMN = re.compile(
    r"(?:meter|site|customer|household|home|device)(?: ?(?:id|no|number|serial(?: number)?))?"
    r"|mprn|mpan|ean(?: code)?|cups|esiid|nmi|(?:identifiant )?prm|lc ?lid|z.?hlpunkt|pod"
)
REMARK_COLUMN = _words("*status* notes? descri* omschrijving comment* remark* quality")
NOTHING_USED = _words("geen_verbruik no_consumption pas_de_consommation kein_verbrauch")
SUMMARY_ROW = _words("*total* totaal gesamt* sum summe som suma average mean")

_UNIT = re.compile(
    r"(?:(?P<prefix>k|kilo|\bm|mega) ?|\b)(?:w(?P<h> ?h)?|watts?(?P<hours> ?hours?)?)\b"
)


def unit_in(name: str) -> Unit | None:
    found = list(_UNIT.finditer(fold(name)))
    if not found:
        return None
    prefix = {"k": "k", "m": "M", "": ""}[(found[-1]["prefix"] or "")[:1]]
    return cast(Unit, prefix + ("Wh" if found[-1]["h"] or found[-1]["hours"] else "W"))


def is_unit(cell: str) -> bool:
    if cell.isascii() and "w" not in cell.lower():
        return False
    return _UNIT.fullmatch(re.sub("^(?:in|units?|uom) ", "", fold(cell))) is not None


def without_unit(folded: str) -> str:
    return _UNIT.sub("", folded)
