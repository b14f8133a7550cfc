CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    parent TEXT,
    title TEXT NOT NULL,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    pinned INTEGER NOT NULL DEFAULT 0,
    archived INTEGER NOT NULL DEFAULT 0,
    settings TEXT NOT NULL,
    usage TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX sessions_by_workspace ON sessions (workspace, updated);

-- The log. Rows are only added, until their session is deleted.
CREATE TABLE entries (
    session TEXT NOT NULL,
    seq INTEGER NOT NULL,
    kind TEXT NOT NULL,
    time INTEGER NOT NULL,
    item TEXT NOT NULL
);
CREATE UNIQUE INDEX entries_in_order ON entries (session, seq, kind);

-- Pieces of a reply that is still streaming.
CREATE TABLE drafts (session TEXT NOT NULL, reasoning INTEGER NOT NULL, text TEXT NOT NULL);

-- Whole results, of which the log holds the head and tail. The session is blank for a call outside of one.
CREATE TABLE outputs (
    id TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    session TEXT NOT NULL,
    time INTEGER NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX outputs_by_session ON outputs (session, time);

CREATE TABLE rights (workspace TEXT NOT NULL, "right" TEXT NOT NULL, PRIMARY KEY (workspace, "right")) WITHOUT ROWID;
