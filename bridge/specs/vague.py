"""Whether a spec is too vague to be judged. It goes by English words, and would rather miss one than cry wolf."""

import re

from bridge.specs.model import Spec

WARNING = (
    "This is too vague for a reviewer to judge. Say what should happen, or give an example of what is wrong, "
    'or list the criteria under a heading "## Acceptance criteria".'
)

# A feeling about the product, which no other word of the sentence makes exact.
_FEELING = re.compile(
    r"\b(?:a (?:little )?bit|a little|kinda|somehow|(?:looks?|seems?|feels?) (?:\w+ )?(?:off|wrong|odd|bad|slow|broken)"
    r"|weird(?:ly)?|strange(?:ly)?|wonky|janky|clunky|ugly|messy|nicer|prettier|or something|and stuff"
    r"|something(?: is|'s) (?:off|wrong|broken))\b"
)
# A wish or a complaint, which is vague only if little else is said.
_WISH = re.compile(
    r"\b(?:improve\w*|better|faster|cleaner|polish|optimi[sz]e|enhance|tidy|clean ?up|sometimes"
    r"|(?:is|are) (?:\w+ )?(?:broken|slow|bad|wrong|confusing)|(?:doesn'?t|does not|don'?t|not) work(?:ing)?)\b"
    r"|^(?:please )?(?:fix|update|change|refactor|make)"
    r"(?: (?:it|this|that|the|some|all|bugs?|issues?|code|work|things|stuff))*\W*$"
)
# Code, a quotation, a number, a path, or what is wanted in its place.
_EXACT = re.compile(
    r"[`\"“\d_/=]|\w\.\w|\b(?:instead|rather than|expected|(?:should|must)(?! look| feel| be (?:more|less|\w+er)\b))\b"
)
_QUALIFIED = re.compile(r"\b(?:to|by|so|when|if|with|without|after|before|than|on|using|because|unused)\b|[:,;] \w")
# A wish of more words than this mostly says how.
_WISH_WORDS = 8


def is_vague(spec: Spec) -> bool:
    return all(_is_vague(f"{each.text} {each.body}".strip().lower().replace("’", "'")) for each in spec.criteria)


def _is_vague(text: str) -> bool:
    is_bare = len(text.split()) <= _WISH_WORDS and not _QUALIFIED.search(text)
    return bool(_FEELING.search(text) or (is_bare and _WISH.search(text))) and not _EXACT.search(text)
