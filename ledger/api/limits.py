"""The bounds on what a caller may send or ask for. Those on single values stand with the model."""

MAX_BODY_BYTES = 4 * 2**20
MAX_OBSERVATION_BYTES = 256 * 2**20
MAX_TRANSACTION_REQUESTS = 5_000
MAX_LABELS = 256
MAX_ROLES = 1_024
MAX_PAGE_ENTRIES = 10_000
DEFAULT_PAGE_ENTRIES = 1_000
# A retry is recognised while its first entry is among this many of the latest.
REQUEST_ID_WINDOW_ENTRIES = 100_000
