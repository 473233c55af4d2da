"""A run that the ledger has charged, and the receipt that it leaves."""
