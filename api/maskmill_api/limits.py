"""The limits that docs/rest.md states."""

JSON_BYTES = 1 << 20
OUTPUT_FILE_BYTES = 256 << 30
RESERVED_BYTES = 64 << 20  # Of the disk, no file takes these, so that SQLite can still record a deletion.
FILES_IN_AN_UPLOAD = 10_000
FILES_IN_A_JOB = 200_000
INPUTS_IN_A_JOB = 1000
PAGE, USUAL_PAGE = 1000, 100
LOG_LINES, LOG_LINE_CHARACTERS = 10_000, 2000
METRIC_LINES = 200_000
EXAMPLES = 100
PREVIEWED_INPUTS = 100
LOOKING_SECONDS = 20  # For a look at the files of a preview or of a submission.
KEEP_DAYS = 36_500
LARGEST_NUMBER = 2**53  # The largest that every reader of JSON keeps exact.
