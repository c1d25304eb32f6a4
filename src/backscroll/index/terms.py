"""Text to search terms.

Korean needs no morphological analyser: syllable pairs, taken across spaces too, match a word
whatever its particle or spacing, and each word's first syllable matches one-syllable nouns.
Other words are stemmed. `DS-1234` and `v2.3.1` are kept whole beside their parts.
Those are the literal terms. Canonical terms, from `normaliser`, are added to them, and so are
marks that tell counting where a word's letters cannot be looked for as they stand.
"""

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import chain
from operator import add

import Stemmer

from backscroll.chunking.conversation import without_header
from backscroll.index.normaliser import mentions

# Raise it with any change to the terms: stored ones are then made again.
ANALYSER_VERSION = 3
MAX_TERM_CHARS = 64
CANONICAL = "_"  # opens a canonical term, and never a literal one

SYLLABLES = "가-힣\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W_{SYLLABLES}]"
EMOJI = "\u231a\u231b\u23e9-\u23fa\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff"
_ASCII_WORD = re.compile(r"[a-z0-9]+(?:(?:[-._']|(?<=\d),(?=\d{3}\b))[a-z0-9]+)*")
_WORD = re.compile(
    rf"{_LETTER}+(?:(?:[-._'’]|(?<=\d),(?=\d{{3}}(?!\d))){_LETTER}+)*|[{EMOJI}]",
)
_SYLLABLE_RUN = re.compile(rf"[{SYLLABLES}]+(?:\s+[{SYLLABLES}]+)*")
# Any but ASCII and Hangul may be a letter in another form, and an apostrophe may divide a word.
_OBSCURING = re.compile("[^\0-&(-\x7f가-힣ㄱ-ㅣ]")
_JOINER = re.compile(r"[-._]")
_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()


def analyse(text: str) -> str:
    """Return the terms of `text` with a space between them, the canonical ones last."""
    # The day on which something was said is not a date that it mentions.
    said = unicodedata.normalize("NFKC", without_header(text))
    forms = dict.fromkeys(
        form
        for start, end, _, forms in mentions(said)
        for form in forms
        if not (form.isdigit() and form == said[start:end].rstrip(" 원").replace(",", ""))
    )
    pieces = [piece for piece in text.split() if "'" in piece or not piece.isascii()]
    marks = dict.fromkeys(chain(*map(_obscured_marks, filter(_OBSCURING.search, pieces))))
    return " ".join([literal_terms(text), *map(canonical_term, forms), *marks])


def obscured_mark(term: str) -> str:
    """Return the term of a text that has this one without its letters, as `don't` has `dont`."""
    return (2 * CANONICAL + term)[:MAX_TERM_CHARS]


@lru_cache(maxsize=1024)
def _obscured_marks(piece: str) -> tuple[str, ...]:
    visible = piece.encode("ascii", "replace").decode().lower()
    terms = literal_terms(piece).split()
    return tuple(obscured_mark(term) for term in terms if letters_of(term) not in visible)


def length_of(terms: str) -> int:
    """Count the literal terms, so that a canonical one costs a chunk nothing in BM25."""
    return terms.count(" ") + 1 - terms.count(" " + CANONICAL)


def plain_term(word: str) -> str:
    """Return the term of a word as a whole."""
    return word_terms(word).partition(" ")[0]


def canonical_term(form: str) -> str:
    return (CANONICAL + plain_term(form))[:MAX_TERM_CHARS]


def letters_of(term: str) -> str:
    """Return how every word with this term begins, or nothing unless the term is Latin letters."""
    # Stemming only cuts a word's end, or rewrites it with these letters.
    return term.rstrip("eily") if term.isascii() and term.isalpha() else ""


def literal_terms(text: str) -> str:
    if text.isascii():
        return " ".join(map(word_terms, _ASCII_WORD.findall(text.lower())))
    words, runs = tokenise(text)
    terms = list(map(word_terms, words))
    for run in runs:
        joined = "".join(run)
        terms += map(add, joined, joined[1:])
        terms += [word[0] for word in run]
    return " ".join(terms)


def tokenise(text: str) -> tuple[list[str], list[list[str]]]:
    """Alphabetic words, and runs of Korean, Chinese or Japanese words."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return _WORD.findall(text), [run.split() for run in _SYLLABLE_RUN.findall(text)]


@lru_cache(maxsize=30_000)
def word_terms(word: str) -> str:
    """One word's terms with a space between them. A compound's whole form comes first."""
    if not word.isascii():
        letters = unicodedata.normalize("NFD", word.replace("’", "'"))
        word = "".join(c for c in letters if not unicodedata.combining(c)) or word
    word = word.removesuffix("'s").replace("'", "").replace(",", "")
    parts = [part[:MAX_TERM_CHARS] for part in _JOINER.split(word) if part]
    terms = [stem(part) if part.isalpha() else part for part in parts]
    if len(parts) > 1:
        # `v2.3.1` and `2.3.1` are one version.
        terms.insert(0, re.sub(r"^v(?=\d+\.)", "", word)[:MAX_TERM_CHARS])
    return " ".join(terms)


def stem(word: str) -> str:
    with _stemmer_lock:
        return str(_stemmer.stemWord(word))
