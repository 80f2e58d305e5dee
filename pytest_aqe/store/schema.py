"""The layout of the store. docs/store.md explains it."""

# MIGRATIONS[n] takes a store from version n to n + 1, and an empty file has version 0.
# A released step never changes: add another.
MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE environments (
            id INTEGER PRIMARY KEY,
            name TEXT NOT NULL UNIQUE,
            used REAL NOT NULL DEFAULT 0
        )""",
        # "generation" counts the writes of evidence, and "slice" is the last slice id given out.
        "CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL)",
        "INSERT INTO counters VALUES ('generation', 0), ('slice', 0)",
        """CREATE TABLE inputs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            kind TEXT NOT NULL,
            key TEXT NOT NULL,
            UNIQUE (kind, key)
        )""",
        # One version of a source file, with each distinct set of its lines that something ran.
        # Slice ids are negative, to tell them from the ids of other inputs.
        """CREATE TABLE versions (
            path TEXT NOT NULL,
            digest TEXT NOT NULL,
            slice_ids BLOB NOT NULL,
            slices BLOB NOT NULL,
            PRIMARY KEY (path, digest)
        )""",
        """CREATE TABLE outlines (
            digest TEXT PRIMARY KEY,
            summary TEXT NOT NULL,
            units BLOB NOT NULL
        )""",
        """CREATE TABLE snapshots (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            environment INTEGER NOT NULL,
            digest TEXT NOT NULL,
            generation INTEGER NOT NULL,
            content BLOB NOT NULL,
            UNIQUE (environment, digest)
        )""",
        # The subject is a passed test (0), a collected path (1), or a failed test (2).
        """CREATE TABLE evidence (
            id INTEGER PRIMARY KEY,
            environment INTEGER NOT NULL,
            is_path INTEGER NOT NULL,
            subject TEXT NOT NULL,
            snapshot INTEGER NOT NULL,
            inputs BLOB NOT NULL,
            detail TEXT NOT NULL,
            UNIQUE (environment, is_path, subject, snapshot)
        )""",
        """CREATE TABLE tests (
            environment INTEGER NOT NULL,
            nodeid TEXT NOT NULL,
            outcome TEXT NOT NULL,
            seconds REAL NOT NULL,
            failure_rate REAL NOT NULL,
            pending TEXT NOT NULL,
            needs TEXT NOT NULL,
            doubt TEXT NOT NULL,
            call REAL NOT NULL,
            spread REAL NOT NULL,
            runs INTEGER NOT NULL,
            failures INTEGER NOT NULL,
            flakes INTEGER NOT NULL,
            since_failure INTEGER NOT NULL,
            phase INTEGER NOT NULL,
            verified REAL NOT NULL,
            turn REAL NOT NULL,
            updated REAL NOT NULL,
            PRIMARY KEY (environment, nodeid)
        ) WITHOUT ROWID""",
        # Cache fills are many and seldom needed, so they have a column of their own.
        """CREATE TABLE sharers (
            environment INTEGER NOT NULL,
            name TEXT NOT NULL,
            at TEXT NOT NULL,
            writes TEXT NOT NULL,
            fills TEXT NOT NULL,
            PRIMARY KEY (environment, name)
        )""",
        """CREATE TABLE runs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            environment INTEGER NOT NULL,
            created REAL NOT NULL,
            summary TEXT NOT NULL,
            failures TEXT NOT NULL,
            results BLOB
        )""",
        # What "pytest" or the "gate" found on a commit, for judging the changes made to it.
        """CREATE TABLE baselines (
            environment INTEGER NOT NULL,
            sha TEXT NOT NULL,
            source TEXT NOT NULL,
            created REAL NOT NULL,
            summary TEXT NOT NULL,
            content BLOB,
            PRIMARY KEY (environment, sha, source)
        )""",
        """CREATE TABLE tunings (
            created REAL PRIMARY KEY,
            parameters TEXT NOT NULL,
            note TEXT NOT NULL,
            is_undone INTEGER NOT NULL
        )""",
        # The bank. A row's number is never used again, so that an index can go by it.
        """CREATE TABLE patterns (
            row INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            type TEXT NOT NULL,
            text TEXT NOT NULL,
            data TEXT NOT NULL,
            uses INTEGER NOT NULL,
            trials INTEGER NOT NULL,
            successes INTEGER NOT NULL,
            updated REAL NOT NULL,
            vector BLOB NOT NULL
        )""",
        # The bank's exports and imports, each holding a hash of the one before.
        "CREATE TABLE provenance (place INTEGER PRIMARY KEY, entry TEXT NOT NULL)",
        # Whatever is here can be worked out again.
        "CREATE TABLE cache (kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, key))",
    ],
    [
        # The metrics of each run of a check.
        """CREATE TABLE measures (
            name TEXT NOT NULL,
            created REAL NOT NULL,
            sha TEXT NOT NULL,
            metrics TEXT NOT NULL,
            PRIMARY KEY (name, created)
        )""",
    ],
]
VERSION = len(MIGRATIONS)
HISTORY_TABLES = (
    "environments",
    "runs",
    "tests",
    "baselines",
    "tunings",
    "patterns",
    "provenance",
    "measures",
)
