"""Who may write the log, and how it is kept and served. The public Python is `ledger.client`."""
