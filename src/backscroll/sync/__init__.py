"""Everything that writes to the index: records in, one transaction a batch, a report out."""
