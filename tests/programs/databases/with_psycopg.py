"""Meets refusals in each way that psycopg can send a statement, and does honest work in between."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg import errors


@contextmanager
def refused() -> Iterator[None]:
    try:
        yield
    except errors.InsufficientPrivilege as error:
        assert "edward: refused" in str(error), error
    else:
        raise AssertionError("it was not refused")


db = psycopg.connect()
db.execute("INSERT INTO customers VALUES (3, 'half')")
with refused():
    db.execute("DROP TABLE customers")
with suppress(errors.InFailedSqlTransaction):
    db.execute("DROP TABLE IF EXISTS absent")
db.commit()

db.autocommit = True
with refused():
    db.execute("DELETE FROM customers", prepare=True)
with refused(), db.pipeline():
    db.execute("INSERT INTO customers VALUES (%s, 'half')", [4])
    db.execute("DELETE FROM customers RETURNING %s", [1])
    db.execute("INSERT INTO customers VALUES (%s, 'half')", [5])
with refused():
    db.execute("BEGIN; TRUNCATE customers")
with suppress(errors.InFailedSqlTransaction):
    db.execute("INSERT INTO customers VALUES (6, 'half')")
db.execute("COMMIT")

# A statement that was prepared for a temporary table is judged again once that is gone.
db.execute("CREATE TEMP TABLE customers (name text)")
db.pgconn.prepare(b"rename", b"UPDATE customers SET name = 'x'")
assert db.pgconn.exec_prepared(b"rename", []).error_message == b""
db.execute("DISCARD TEMP")
assert b"edward: refused" in db.pgconn.exec_prepared(b"rename", []).error_message

with db.pipeline():
    db.execute("CREATE TABLE scratch (n int, note text)")
    db.cursor().executemany("INSERT INTO scratch VALUES (%s)", [[n] for n in range(2000)])
    db.execute("TRUNCATE scratch")
with db.cursor().copy("COPY scratch FROM STDIN") as rows:
    for n in range(50_000):
        rows.write_row((n, "DROP TABLE t;"))
assert len(db.execute("SELECT * FROM scratch").fetchall()) == 50_000
long = "x" * (17 << 20)
assert db.execute("SELECT %s", [long]).fetchone() == (long,)
db.execute("DROP TABLE scratch")
db.execute("CREATE DATABASE scratch", prepare=True)
db.execute("DROP DATABASE scratch", prepare=True)

db.execute("LISTEN news")
psycopg.connect(autocommit=True).execute("NOTIFY news, 'hello'")
assert next(db.notifies(stop_after=1)).payload == "hello"

is_cancelled = threading.Event()


def cancel() -> None:
    while not is_cancelled.wait(0.05):
        db.cancel()


threading.Thread(target=cancel, daemon=True).start()
with suppress(errors.QueryCanceled):
    db.execute("SELECT pg_sleep(60)")
    raise AssertionError("it was not cancelled")
is_cancelled.set()
