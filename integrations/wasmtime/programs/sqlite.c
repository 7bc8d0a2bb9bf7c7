// Fills, indexes, joins, sorts and updates an SQLite database in memory.

#include "driver.h"
#include "sqlite3.h"

static const char script[] =
    "CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT, region INTEGER);"
    "CREATE TABLE sale(id INTEGER PRIMARY KEY, customer INTEGER, amount REAL, note TEXT);"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)"
    "  INSERT INTO customer SELECT i, printf('customer %x', i * 40503 % 65521), i % 7 FROM n;"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4000)"
    "  INSERT INTO sale SELECT i, i * 7919 % 500 + 1, i * 31 % 1000 / 4.0, hex(i * i) FROM n;"
    "CREATE INDEX by_customer ON sale(customer, amount);"
    "CREATE INDEX by_note ON sale(note);"
    "SELECT region, count(*), sum(amount) FROM sale JOIN customer ON customer.id = customer"
    "  GROUP BY region;"
    "SELECT name, (SELECT max(amount) FROM sale WHERE customer = customer.id) AS best"
    "  FROM customer ORDER BY best DESC, name LIMIT 3;"
    "SELECT count(*), count(DISTINCT amount) FROM sale WHERE note LIKE '%3_37%';"
    "UPDATE sale SET amount = amount * 2, note = note || 'x' WHERE id % 3 = 0;"
    "DELETE FROM sale WHERE customer % 5 = 0;"
    "SELECT count(*), sum(amount), max(note) FROM sale;"
    "PRAGMA integrity_check;";

static int no_randomness(sqlite3_vfs *vfs, int size, char *bytes) {
    memset(bytes, 0, size);
    return size;
}

// A database in memory opens no file, but SQLite wants a file system all the same.
int sqlite3_os_init(void) {
    static sqlite3_vfs vfs = {
        .iVersion = 1, .mxPathname = 64, .zName = "none", .xRandomness = no_randomness};
    return sqlite3_vfs_register(&vfs, 1);
}

int sqlite3_os_end(void) { return SQLITE_OK; }

static int print_row(void *context, int columns, char **values, char **names) {
    for (int i = 0; i < columns; i++) printf("%s%c", values[i], i + 1 < columns ? '|' : '\n');
    return 0;
}

static void run_round(void) {
    sqlite3 *database;
    require(sqlite3_open(":memory:", &database) == SQLITE_OK, "open");
    int status = sqlite3_exec(database, script, print_row, NULL, NULL);
    require(status == SQLITE_OK, sqlite3_errmsg(database));
    sqlite3_close(database);
}
