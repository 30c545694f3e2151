"""What the filter says of a message, and the cut-offs that decide it."""

import math
from typing import NamedTuple

from tallybayes.errors import TallyBayesError

SPAM_CUTOFF = 0.99  # losing a good message costs far more than seeing a spam
HAM_CUTOFF = 0.2
MIN_MESSAGES = 10  # of each class, before there are verdicts
REQUIRED_SCORE = 5.0  # SpamAssassin's threshold, which existing rules assume


class Verdict(NamedTuple):
    """What the filter says of one message.

    Examples
    --------
    >>> Verdict("spam", 0.999, 7.3).is_spam
    True
    """

    label: str
    """One of "spam", "ham" and "unsure"."""
    probability: float
    """Of spam."""
    score: float
    """On SpamAssassin's scale, to one decimal: at least 5.0 for spam and at most 4.9 otherwise."""

    @property
    def is_spam(self) -> bool:
        return self.label == "spam"

    @property
    def symbol(self) -> str:
        """The name of the SpamAssassin "test". It avoids "BAYES", which rules that look for "yes" match."""
        return "GTUBE" if self == TEST_SPAM else f"TALLY_{self.label.upper()}"


NO_OPINION = Verdict("unsure", 0.5, 0.0)
TEST_SPAM = Verdict("spam", 1.0, 1000.0)  # as SpamAssassin scores the GTUBE string


class Cutoffs:
    """Spam is a probability of at least `spam`, ham one of at most `ham`, and the rest is unsure."""

    def __init__(self, spam: float = SPAM_CUTOFF, ham: float = HAM_CUTOFF) -> None:
        if not 0 <= ham <= spam < 1 or spam == 0:
            raise TallyBayesError(
                f"cut-offs need 0 <= ham <= spam and 0 < spam < 1, not ham {ham} and spam {spam}"
            )
        self.spam = spam
        self.ham = ham
        self._score_offset = REQUIRED_SCORE - math.log(spam / (1 - spam))

    def verdict(self, log_odds: float) -> Verdict:
        probability = 1 / (1 + math.exp(min(-log_odds, 700)))
        score = round(log_odds + self._score_offset, 1) + 0.0  # never "-0.0"
        if probability >= self.spam:
            return Verdict("spam", probability, min(max(score, REQUIRED_SCORE), 99.9))
        label = "ham" if probability <= self.ham else "unsure"
        return Verdict(label, probability, min(max(score, -99.9), REQUIRED_SCORE - 0.1))
