// Takes a driver, an address and the driver's placeholder. Meets refusals, and goes on.
package main

import (
	"database/sql"
	"os"
	"strings"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/lib/pq"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func refused[T any](_ T, err error) {
	if err == nil || !strings.Contains(err.Error(), "edward: refused") {
		panic(err)
	}
}

func main() {
	db, placeholder := must(sql.Open(os.Args[1], os.Args[2])), os.Args[3]
	db.SetMaxOpenConns(1)
	tx := must(db.Begin())
	must(tx.Exec("INSERT INTO customers VALUES ("+placeholder+", 'half')", 3))
	refused(tx.Exec("UPDATE customers SET name = "+placeholder, "x"))
	if tx.Commit() == nil {
		panic("half a transaction was committed")
	}
	refused(db.Prepare("DROP TABLE customers"))
	must(must(db.Prepare("CREATE TABLE scratch (n int)")).Exec())
	must(db.Exec("UPDATE scratch SET n = "+placeholder, 1))
	var name string
	must(0, db.QueryRow("SELECT name FROM customers WHERE id = "+placeholder, 1).Scan(&name))
	must(db.Exec("DROP TABLE scratch"))
}
