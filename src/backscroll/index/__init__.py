"""All the SQL: a file for each department, and the ledger that they share."""
