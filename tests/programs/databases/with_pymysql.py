"""Meets refusals within and outside a transaction, and does honest work in between."""

import os

import pymysql
from pymysql.constants import CLIENT

db = pymysql.connect(
    host="127.0.0.1",
    port=int(os.environ["PORT"]),
    user="root",
    database="shop",
    client_flag=CLIENT.MULTI_STATEMENTS,
)
cursor = db.cursor()


def fails(statement: str, reason: str) -> None:
    try:
        cursor.execute(statement)
    except pymysql.MySQLError as error:
        assert reason in str(error), error
    else:
        raise AssertionError(f"{statement} went ahead")


fails("DROP TABLE customers", "edward: refused")
for ending in ["COMMIT", "CREATE TABLE t (n int)", "CHECK TABLE customers", "SET autocommit = 1"]:
    cursor.execute("INSERT INTO customers VALUES (3, 'half')")
    fails("SELECT 1; DELETE FROM customers", "edward: refused")
    cursor.execute("INSERT INTO customers VALUES (4, 'half')")
    fails(ending, "rolled back")

fails("BEGIN; DELETE FROM plain; ROLLBACK", "edward: refused")
cursor.execute("BEGIN; DELETE FROM customers; ROLLBACK")
while cursor.nextset():
    pass

cursor.execute("CREATE TABLE scratch (note longtext); SELECT 1; CREATE TABLE more (n int)")
while cursor.nextset():
    pass
cursor.execute("SAVEPOINT before_it")
fails("DELETE FROM customers", "edward: refused")
cursor.execute("ROLLBACK TO before_it")
long = "x" * (17 << 20)
cursor.execute("SELECT %s", [long])
assert cursor.fetchone() == (long,)
db.commit()
cursor.execute("DROP TABLE scratch, more")
