"""Guessing what a column is from its name alone."""

import re

LABELS = ("label", "target", "click", "clicked", "clicks", "clk", "conversion", "converted", "conversions", "y")
"""The usual names of a label, in order of preference."""
TIMES = ("ts", "time", "timestamp", "datetime", "date_time", "date", "event_time", "created_at")
COUNTS = ("impressions", "imps", "impr", "imprs", "impression", "imp", "displays", "shows", "exposures")


def _words(text: str) -> frozenset[str]:
    """Return the set of the words in a text."""
    return frozenset(text.split())


_TIME = _words("ts time timestamp datetime date dt ds at day hour epoch unixtime when t created zeit datum fecha")
_ROW_TIME_QUALIFIERS = _words(
    "event impression imp request req bid auction log logged server served ad row utc gmt local unix iso "
    "s sec secs seconds ms millis us usec micros ns nanos of"
)
"""The words that may stand beside a word for time in the name of the row's own time."""
_ID = _words("id uid uuid guid key hash token number no nr code zip postcode phone version ver")
_SHORT_LIVED = re.compile(
    r"(session|sess|visit|page_?view|request|req|auction|impression|bid|trace|transaction)_?(id|uuid|key|token)$"
    r"|^session$"
)
_AFTER_THE_AUCTION = re.compile(
    r"(^|_)(pay(ing|ed)?_?price|paid|(win(ning)?|clear(ing)?|second)_?price|cost|spend|revenue|won|log_?type)(_|$)"
)
_OUTCOME = re.compile(
    r"(^|_)(click(s|ed)?|clk|conv(ersions?|erted)?|purchase[sd]?|install(s|ed)?|liked|viewed|watched|skipped|bounced"
    r"|shared|followed|completed|(add(ed)?_?to_?)cart|(watch|play|stay|read|view|dwell|engagement)_?(time|duration)"
    r"|dwell|scroll_?(depth|percentage|percent|pct)|order_value|time_on_(page|site))$|^(ctr|cvr|cpc|cpa|roas)$"
)
_OUTCOME_IF_YES_OR_NO = re.compile(
    r"(^|_)(like|dislike|hate|share|follow|comment|forward|favou?rite|view|viewable|play|watch|skip|bounce|complete"
    r"|completion|finish|quartile|midpoint|engaged?|engagement|lead|order|sale|buy|bought|sign_?up|win"
    r"|outcome|response|reward|success)$"
)
_OUTCOME_SUFFIX = re.compile(r"(_(time|ts|at|id|value|amount|count|cnt|flag|ind|ms|s|sec|secs|seconds|\d+))+$")
"""The suffixes that leave an outcome's name that of an outcome, as in `click_time`."""
_PAST = re.compile(
    r"(^|_)(past|prev|previous|previously|prior|hist|history|historic(al)?|last|recent|lifetime|ever|before|since"
    r"|avg|mean|expected)(_|$)"
)
"""The words that show a column to be about the past, and so known before the auction."""
_MODEL_OUTPUT = re.compile(r"(^|_)(propensity|probability|predicted|prediction|pctr|pcvr)(_|$)")
_QUANTITY = re.compile(
    r"price|floor|frequency|recency|seconds|minutes|days|duration|amount|distance|income"
    r"|(^|_)(age|num|n|count|cnt|score|rate|ratio|bid|cpm|ms)(_|$)"
)
_LIST = re.compile(r"(^|_)(tags?|\w*tags|ids|list|segments|categories|cats|keywords|interests|topics|genres)$")
_TALLY = _words("n count cnt total rows trials views requests bids wins reach uniques") | set(COUNTS)


def snake_case(name: str) -> str:
    """Return a name in lower case, with one underscore between words: `adSlot.ID` gives `ad_slot_id`."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")


def without_flag_prefix(name: str) -> str:
    """Return a name in snake case, without a leading is_, has_, was_ or did_."""
    return re.sub(r"^(is|has|was|did)_", "", snake_case(name))


def stem(name: str) -> str:
    """Return a name in snake case, without the words that only mark a flag or a sum: `num_clicks` gives `clicks`."""
    return re.sub(r"^(n|num|total|sum)_|_(count|cnt|sum|total|flag)$", "", without_flag_prefix(name))


def is_time(name: str) -> bool:
    """Return whether a name is that of a date or a time."""
    words = snake_case(name).split("_")
    return not is_id(name) and any(word in _TIME or word.endswith(("time", "timestamp")) for word in words)


def is_time_of_the_row(name: str) -> bool:
    """Return whether a name is that of the row's own time, like `ts` or `request_time` but not `signup_time`."""
    return is_time(name) and set(snake_case(name).split("_")) <= _TIME | _ROW_TIME_QUALIFIERS


def is_id(name: str) -> bool:
    """Return whether a name ends in a word for an identifier, such as id, key, code or version."""
    return snake_case(name).rpartition("_")[2] in _ID


def is_short_lived_id(name: str) -> bool:
    """Return whether a name is that of the id of a session, request, auction or the like."""
    return bool(_SHORT_LIVED.search(snake_case(name)))


def is_outcome(name: str, yes_or_no: bool = False) -> bool:
    """Return whether a name is that of something that a user does with an ad. `past_clicks` is not.

    With `yes_or_no`, for a binary column, vaguer words such as `view` and `like` count too.
    """
    words = snake_case(name)
    patterns = (_OUTCOME, _OUTCOME_IF_YES_OR_NO) if yes_or_no else (_OUTCOME,)
    tokens = words.split("_")
    suffix = _OUTCOME_SUFFIX.search(words)
    shortest = len(tokens) - (suffix[0].count("_") if suffix else 0)
    stems = ["_".join(tokens[:length]) for length in range(shortest, len(tokens) + 1)]
    return not _PAST.search(words) and any(pattern.search(prefix) for pattern in patterns for prefix in stems)


def is_after_the_auction(name: str) -> bool:
    """Return whether a name is that of something known only after the auction, such as the price paid."""
    return bool(_AFTER_THE_AUCTION.search(snake_case(name))) and not _PAST.search(snake_case(name))


def is_model_output(name: str) -> bool:
    """Return whether a name is that of another model's prediction, such as `pctr`."""
    return bool(_MODEL_OUTPUT.search(snake_case(name)))


def is_quantity(name: str) -> bool:
    """Return whether a name is that of a measured amount, such as a price, an age or a count."""
    return bool(_QUANTITY.search(snake_case(name))) and not is_id(name)


def is_list(name: str) -> bool:
    """Return whether a name is that of a list, such as `tags` or `segments`."""
    return bool(_LIST.search(snake_case(name)))


def is_tally(name: str) -> bool:
    """Return whether a name could be that of the number of things that an aggregated row stands for."""
    return stem(name).rpartition("_")[2] in _TALLY


def is_negative_rate(name: str) -> bool:
    """Return whether a name is that of the rate at which negatives were kept, such as `neg_sample_rate`."""
    return bool(re.fullmatch(r"neg(atives?)?_((down|sub)?_?sampl(e|ing)_)?rate", snake_case(name)))


def is_sampling(name: str) -> bool:
    """Return whether a name is that of any sampling rate or weight."""
    return bool(re.search(r"sampl(e|ing)_?(rate|ratio|weight|prob)", snake_case(name)))


def is_place(name: str) -> bool:
    """Return whether a name is that of a country, a region or the like."""
    return bool(re.search(r"country|continent|region|geo|market|territory", snake_case(name)))


def is_id_of_the_row(name: str) -> bool:
    """Return whether a name is that of the row's own id, like `request_id` but not `user_id`."""
    return bool(
        re.fullmatch(r"((request|req|auction|impression|imp|bid|click|event|row)_?)?(id|uuid|key)", snake_case(name))
    )
