// Meets refusals in the simple and the extended protocol, and goes on.
const assert = require("node:assert");
const { Client } = require("pg");

async function main() {
  const db = new Client();
  await db.connect();
  const refusal = { code: "42501", message: /edward: refused/ };
  await db.query("BEGIN");
  await db.query("INSERT INTO customers VALUES ($1, 'half')", [3]);
  await assert.rejects(db.query("DROP TABLE customers"), refusal);
  await db.query("COMMIT");
  for (const _ of [1, 2]) {
    await assert.rejects(db.query({ name: "all", text: "DELETE FROM customers" }), refusal);
  }
  await db.query("CREATE TABLE scratch (n int)");
  for (const n of [1, 2]) {
    await db.query({ name: "own", text: "UPDATE scratch SET n = $1", values: [n] });
  }
  await db.query("DROP TABLE scratch");
  await db.end();
}

main();
